"""Whatever turns films into scores, whether a study trained it or a user brought it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from secrets import token_hex

import numpy as np
import torch
from torch import nn

from overread.classifier.config import ModelConfig
from overread.classifier.loaded import LoadedModel
from overread.classifier.module import ClassLogits, fingerprint_logits
from overread.films.film_set import FilmSet
from overread.films.masks import Masks
from overread.models.blueprint import Blueprint
from overread.models.inference import frozen_copy
from overread.models.stages import Depth
from overread.runfolder.jobs import Task, fingerprint, read_json
from overread.runfolder.results import History
from overread.runtime import Runtime
from overread.settings.recipe import Recipe

# What a classifier's task stores.
WEIGHTS = "weights.safetensors"
VALIDATION = "validation.safetensors"
HISTORY = "history.json"


def history_of(task: Task) -> History:
    return History.model_validate(read_json(task.folder / HISTORY))


@dataclass(frozen=True)
class Origin:
    """How a classifier was made, as far as is known."""

    job: str = ""
    arch: str = ""
    depth: Depth = "full"  # what lies below is the pretrained network's
    remedy: str = "none"
    recipe: Recipe = field(default_factory=Recipe)
    seed: int = 0
    order: int = 0
    films: FilmSet | None = None  # that it learned from
    masks: Masks | None = None  # of those
    blueprint: Blueprint | None = None  # of a network that is trained here


@dataclass(frozen=True, eq=False)
class Classifier:
    name: str
    fingerprint: str  # of its weights, preprocessing and chosen outputs
    config: ModelConfig
    runtime: Runtime  # where jobs run it
    load: Callable[[], nn.Module]  # gives logits for the films' classes, from the config's inputs
    # Gives the same layers before any weights are stored, to try explainers on and to time.
    template: Callable[[], nn.Module]
    origin: Origin = field(default_factory=Origin)
    task: Task | None = None  # stores its weights, training history and validation logits
    members: tuple["Classifier", ...] = ()  # whose logits it averages
    head: "Classifier | None" = None  # the model of several findings, if this is a view of one of them
    remembered: dict[bytes, np.ndarray] = field(default_factory=dict)  # a head's outputs, by input

    @property
    def device(self) -> torch.device:
        return self.runtime.device

    def network(self) -> nn.Module:
        return self.load().to(self.device)

    @property
    def parts(self) -> tuple["Classifier", ...]:
        return self.members or (self,)

    @property
    def layers(self) -> str:
        """A name that classifiers with the same template share."""
        return self.parts[0].origin.arch if self.task else (self.head or self).fingerprint

    @property
    def cohort(self) -> str:
        """A name that classifiers above one frozen trunk share."""
        return self.fingerprint if self.origin.depth == "full" else self.layers


def classifier_of(
    model: LoadedModel, config: ModelConfig, runtime: Runtime, module: nn.Module | None = None
) -> Classifier:
    """It gives logits for the config's classes, unless another `module` is made of the model."""
    module = module or ClassLogits(model, config)
    key = _fingerprint(model, module, config)
    arch = model.arch or type(model.module).__name__
    origin = Origin(job=f"given-{key}", arch=arch, remedy=model.provenance.remedy)
    copy = partial(frozen_copy, module)
    return Classifier(model.name, key, config, runtime, copy, copy, origin)


def _fingerprint(model: LoadedModel, module: nn.Module, config: ModelConfig) -> str:
    """Weights and layers do not hold a module's code, so its logits on a few drawn films join them.

    Two functions may agree on any films that are tried, so nothing that is stored ever stands for one.
    """
    if model.is_opaque:
        return token_hex(12)
    logits = torch.tensor(fingerprint_logits(module, config.input)).half().tolist()
    return fingerprint([model.digest, config.input, config.output.kind, config.decision.outputs, logits])


@dataclass(frozen=True, eq=False)
class Candidate:
    """What gets a verdict: one model, or one recipe's `repeats`. Its `twins` are by what they differ in."""

    name: str
    repeats: list[Classifier]
    twins: dict[str, list[Classifier]] = field(default_factory=dict)

    @property
    def first(self) -> Classifier:
        return self.repeats[0]

    @property
    def models(self) -> list[Classifier]:
        return list(
            dict.fromkeys([*self.repeats, *(each for twins in self.twins.values() for each in twins)])
        )
