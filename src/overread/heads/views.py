"""A model of several findings is a *head*. Each finding is examined as a two-class view of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from overread.classifier.classifiers import Candidate, Classifier, classifier_of
from overread.classifier.config import ModelConfig
from overread.classifier.loaded import LoadedModel
from overread.classifier.module import RawOutputs, class_logits
from overread.runfolder.jobs import fingerprint
from overread.runtime import Runtime


class FindingLogits(nn.Module):
    """A head's own outputs to each finding's two logits, side by side: [N, 2 * findings]."""

    def __init__(self, configs: Sequence[ModelConfig]) -> None:
        super().__init__()
        self.configs = configs
        self.eval()

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.cat([class_logits(outputs, config) for config in self.configs], dim=1)


def head_of(model: LoadedModel, config: ModelConfig, runtime: Runtime) -> Classifier:
    """A loaded model with all of its own outputs. `config` is that of any of its findings."""
    return classifier_of(model, config, runtime, module=RawOutputs(model, config.input))


def view_of(head: Classifier, config: ModelConfig) -> Classifier:
    """The finding that `config` is about. It shares the head's weights, training and forward passes."""
    return replace(
        head,
        fingerprint=fingerprint([head.fingerprint, config.decision.outputs]),
        config=config,
        load=partial(_in_two_classes, head.load, config),
        template=partial(_in_two_classes, head.template, config),
        members=tuple(view_of(each, config) for each in head.members),
        head=head,
    )


def _in_two_classes(load: Callable[[], nn.Module], config: ModelConfig) -> nn.Module:
    return nn.Sequential(load(), FindingLogits([config])).eval()


def candidates_for(classes: tuple[str, ...], candidates: Sequence[Candidate]) -> list[Candidate]:
    """Candidates that were trained on several findings, as views of the one that has these two classes."""
    heads = [model for each in candidates for model in each.models]
    views = {head: view_of(head, head.config.for_finding(classes)) for head in heads}
    return [
        Candidate(
            each.name,
            [views[model] for model in each.repeats],
            {variation: [views[model] for model in twins] for variation, twins in each.twins.items()},
        )
        for each in candidates
    ]
