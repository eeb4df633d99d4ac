"""A cohort's trained runs, reading films through the trunk that they share."""

import torch
from torch import Tensor

from overread.devices import full_precision
from overread.explain.grad_cam import GradCam
from overread.explain.prepare import Prepared, batch_size_for
from overread.models.stages import HEAD_LINKS, as_chain
from overread.study.abilities import has_grad_cam
from overread.study.cohorts import Cohort
from overread.study.grid import Run


def testing_cut(cohort: Cohort, run: Run) -> int:
    """As deep as the frozen trunk goes, short of the layer that Grad-CAM reads."""
    before_pooling = max(0, len(cohort.chain) - HEAD_LINKS)
    cut = min(cohort.cuts[run], before_pooling)
    features = cohort.trunk.examples[cut]
    # A transformer's last stage holds that layer, and so does one that pools within itself, as MobileNetV3's.
    has_grid = features.ndim == 4 and min(features.shape[2:]) > 1
    return cut - (cut == before_pooling and cut > 0 and not has_grid)


class Tail:
    """A run's trained tail, or those of its members."""

    def __init__(self, cohort: Cohort, run: Run) -> None:
        self.run, self.cut = run, testing_cut(cohort, run)
        example, size = cohort.trunk.examples[self.cut], run.blueprint.image_size
        self.members = [
            Prepared(as_chain(cohort.study.trained(each))[self.cut :], example) for each in run.parts
        ]
        with_cam = self.members if has_grad_cam(cohort.study, run) else []
        self.cams = [GradCam(member, example, (size, size)) for member in with_cam]

    @full_precision()
    @torch.no_grad()
    def logits(self, features: Tensor) -> Tensor:
        return torch.stack([member(features) for member in self.members]).mean(dim=0).cpu()

    def read(self, features: Tensor, labels: Tensor) -> list[Tensor]:
        """The logits and, if it has them, Grad-CAM's cells for the predicted and for the true class."""
        if not self.cams:
            return [self.logits(features)]
        if len(self.cams) == 1:
            logits, cells = self.cams[0].cells(features, [None, labels])
            return [logits, *cells]
        every_class: list[Tensor | None] = [
            torch.full_like(labels, target) for target in range(len(self.run.blueprint.classes))
        ]
        members = [cam.cells(features, every_class) for cam in self.cams]
        logits = torch.stack([each for each, _ in members]).mean(dim=0)
        maps = torch.stack([torch.stack(cells) for _, cells in members])  # [member, class, film, h, w]
        mean = (maps / maps.amax(dim=(3, 4), keepdim=True)).nan_to_num().mean(dim=0)
        return [
            logits,
            *(mean[targets, range(len(labels))] for targets in (logits.argmax(dim=1), labels.cpu())),
        ]


class Tails:
    def __init__(self, cohort: Cohort) -> None:
        self.trunk, self.blueprint = cohort.trunk, cohort.runs[0].blueprint
        self.each = [Tail(cohort, run) for run in cohort.runs]
        self.batch_size = batch_size_for(self.trunk.examples[0])
        self.name = cohort.runs[0].name if len(cohort.runs) == 1 else f"{len(cohort.runs)} runs"

    @full_precision()
    def features(self, films: Tensor) -> dict[Tail, Tensor]:
        at_cuts = self.trunk.features(self.blueprint.normalise(films), {tail.cut for tail in self.each})
        return {tail: at_cuts[tail.cut] for tail in self.each}
