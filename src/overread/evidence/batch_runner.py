"""Every forward pass outside training and explaining: a cohort's classifiers, above their shared trunk."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from overread.classifier.classifiers import Classifier
from overread.classifier.config import ModelConfig
from overread.classifier.module import class_logits
from overread.devices import full_precision, to_device
from overread.explain.grad_cam import GradCam
from overread.explain.prepare import Prepared, chosen_classes
from overread.heads.remembered import remembered
from overread.heads.views import FindingLogits
from overread.models.stages import HEAD_LINKS, as_chain, frozen_links
from overread.training.trunk import Trunk


class SharedTrunk:
    """`cuts` says how many links of the chain each depth leaves to the trunk."""

    def __init__(self, models: Sequence[Classifier], device: torch.device) -> None:
        self.chain = as_chain(models[0].parts[0].template().to(device))
        frozen = {each.origin.depth: frozen_links(self.chain, each.origin.depth) for each in models}
        self.trunk = Trunk(self.chain, max(frozen.values()), models[0].config.input.example().to(device))
        self.cuts = {depth: self._short_of_grad_cam(links) for depth, links in frozen.items()}

    def _short_of_grad_cam(self, frozen: int) -> int:
        before_pooling = max(0, len(self.chain) - HEAD_LINKS)
        cut = min(frozen, before_pooling)
        features = self.trunk.examples[cut]
        has_grid = features.ndim == 4 and min(features.shape[2:]) > 1
        # A transformer's last stage holds the layer that it reads, as does one that pools within itself.
        if cut == before_pooling and cut > 0 and not has_grid:
            return cut - 1
        return cut


class Tail:
    """What lies above the trunk, of a classifier or of each of its members.

    A head gives its own outputs or, with the configs of some `findings`, their logits side by side.
    """

    def __init__(
        self,
        model: Classifier,
        cut: int,
        example: Tensor,
        with_cam: bool,
        findings: Sequence[ModelConfig] = (),
    ) -> None:
        self.cut = cut
        self.classes = 2 * len(findings) or len(model.config.decision.classes)
        size = model.config.input.side
        networks = [as_chain(each.network())[cut:] for each in model.parts]
        if findings:
            networks = [nn.Sequential(*each, FindingLogits(findings)) for each in networks]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The model ends in a")  # as a head may, which no map is of
            self.members = [Prepared(each, example, runtime=model.runtime) for each in networks]
        self.cams = [GradCam(member, example, (size, size)) for member in self.members if with_cam]

    @full_precision()
    @torch.no_grad()
    def logits(self, features: Tensor) -> Tensor:
        return torch.stack([member.own_outputs(member(features)) for member in self.members]).mean(dim=0)

    def with_grad_cam(self, features: Tensor, labels: Tensor) -> list[Tensor]:
        """The logits, and Grad-CAM's coarse maps for the predicted and for the true class."""
        if len(self.cams) == 1:
            logits, coarse = self.cams[0].cells(features, [None, labels])
            return [logits, *coarse]
        logits, maps = self.for_every_class(features)
        films = torch.arange(len(labels), device=maps.device)
        return [logits, *(maps[films, chosen_classes(targets, logits)] for targets in (None, labels))]

    def for_every_class(self, features: Tensor) -> list[Tensor]:
        """The logits, and Grad-CAM's coarse maps [films, classes, h, w]."""
        every_class: list[Tensor | None] = [
            torch.full((len(features),), each) for each in range(self.classes)
        ]
        members = [cam.cells(features, every_class) for cam in self.cams]
        logits = torch.stack([each for each, _ in members]).mean(dim=0)
        maps = torch.stack([torch.stack(coarse, dim=1) for _, coarse in members])
        if len(members) > 1:
            maps = (maps / maps.amax(dim=(3, 4), keepdim=True)).nan_to_num()
        return [logits, maps.mean(dim=0)]


class BatchRunner:
    """It owns the batch size and the precision. Films are [N, 1, S, S] in [0, 1], best on its `device`.

    A call waits for the device once, and gives its results on the CPU.
    """

    def __init__(
        self, models: Sequence[Classifier], with_cam: bool = False, findings: Sequence[ModelConfig] = ()
    ) -> None:
        """Views of findings are run as their heads. `findings` is for heads that are given themselves."""
        self.models = list(models)
        models = [each.head or each for each in models]
        self.input = models[0].config.input
        self.runtime = models[0].runtime
        self.device = models[0].device
        shared = SharedTrunk(models, self.device)
        self.trunk = shared.trunk
        cuts = {model: shared.cuts[model.origin.depth] for model in models}
        self.tails = {
            model: Tail(model, cut, self.trunk.examples[cut], with_cam, findings)
            for model, cut in cuts.items()
        }
        self.name = models[0].name if len(models) == 1 else f"{len(models)} runs"

    @property
    def batch_size(self) -> int:
        size = self.runtime.batch_size(self.trunk.examples[0])
        is_black_box = not next(iter(self.tails.values())).members[0].has_gradient
        return max(1, size // 3) if is_black_box else size  # which is not fused, and so outgrows the cache

    def logits(self, films: Tensor, models: Sequence[Classifier] = ()) -> dict[Classifier, Tensor]:
        """Of some of its classifiers, or else of all."""
        models = models or self.models
        if not models[0].head:
            return self._outputs(films, models)
        heads = [each.head or each for each in models]
        outputs = remembered(
            {head: head.remembered for head in heads}, films, partial(self._outputs, models=heads)
        )
        return {
            model: class_logits(outputs[head], model.config)
            for model, head in zip(models, heads, strict=True)
        }

    def _outputs(self, films: Tensor, models: Sequence[Classifier]) -> dict[Classifier, Tensor]:
        found = self._run(films, models, lambda tail, features, part: [tail.logits(features)])
        return {model: logits for model, (logits,) in found.items()}

    def with_grad_cam(self, films: Tensor, labels: Tensor) -> dict[Classifier, list[Tensor]]:
        """`labels` are on the CPU."""
        return self._run(
            films, list(self.tails), lambda tail, features, part: tail.with_grad_cam(features, labels[part])
        )

    def for_every_class(self, films: Tensor) -> dict[Classifier, list[Tensor]]:
        return self._run(films, list(self.tails), lambda tail, features, part: tail.for_every_class(features))

    def _run(
        self,
        films: Tensor,
        models: Sequence[Classifier],
        read: Callable[[Tail, Tensor, slice], list[Tensor]],
    ) -> dict[Classifier, list[Tensor]]:
        """What `read` gives for each model's tail and features, joined over the batches."""
        tails = {model: self.tails[model] for model in models}

        def batch(part: slice) -> dict[Classifier, list[Tensor]]:
            features = self._features(to_device(films[part], self.device))
            return {model: read(tail, features[tail.cut], part) for model, tail in tails.items()}

        batches = list(self.runtime.in_batches(batch, len(films), self.trunk.examples[0], self.batch_size))
        joined = {
            model: list(map(torch.cat, zip(*(each[model] for each in batches), strict=True)))
            for model in tails
        }
        return {model: [each.cpu() for each in outputs] for model, outputs in joined.items()}

    @full_precision()
    def _features(self, films: Tensor) -> dict[int, Tensor]:
        return self.trunk.features(self.input.normalise(films), {tail.cut for tail in self.tails.values()})
