"""The evaluation job: logits and Grad-CAM for every test film, from one forward pass."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from overread.arrays import ArrayWriter, chunks, mapped
from overread.explain.grad_cam import GradCam
from overread.explain.prepare import Prepared, batch_size_for
from overread.models.stages import HEAD_LINKS, as_chain
from overread.progress import track
from overread.study.abilities import has_grad_cam
from overread.study.banks import view_of
from overread.study.cohorts import Cohort, cohorts_of
from overread.study.context import Study
from overread.study.films import identity
from overread.study.grid import Run
from overread.study.store import job_key


def evaluation_key(study: Study, run: Run) -> str:
    return job_key(
        "evaluate",
        model=study.training_keys[run],
        films=identity(study.films.test),
        cam=has_grad_cam(study, run),
    )


def unevaluated(study: Study) -> list[Run]:
    return [run for run in study.runs if evaluation_key(study, run) not in study.store]


def evaluation_of(study: Study, run: Run) -> Path:
    """Holds logits.npy, and Grad-CAM's cells for the predicted and the true class."""
    return study.store[evaluation_key(study, run)]


def logits_of(study: Study, run: Run) -> np.ndarray:
    return np.array(mapped(evaluation_of(study, run) / "logits.npy"))


def evaluate_all(study: Study) -> None:
    for cohort in cohorts_of(study, unevaluated(study)):
        _evaluate(cohort)


def evaluation_cut(cohort: Cohort, run: Run) -> int:
    """As deep as the frozen trunk goes, short of the layer that Grad-CAM reads."""
    before_pooling = max(0, len(cohort.chain) - HEAD_LINKS)
    cut = min(cohort.cuts[run], before_pooling)
    in_tokens = cut == before_pooling and cut > 0 and cohort.trunk.examples[cut].ndim == 3
    return cut - in_tokens


def _evaluate(cohort: Cohort) -> None:
    study, films = cohort.study, cohort.study.films.test
    readers = [_Reader(cohort, run) for run in cohort.runs]
    with ExitStack() as files:
        writers = {}
        for reader in readers:
            folder = files.enter_context(study.store.writing(evaluation_key(study, reader.run)))
            names = ["logits", "predicted", "true"] if reader.cam else ["logits"]
            writers[reader] = [
                files.enter_context(ArrayWriter(folder / f"{name}.npy", len(films))) for name in names
            ]
        name = cohort.runs[0].name if len(readers) == 1 else f"{len(readers)} runs"
        for part in track(chunks(len(films), batch_size_for(cohort.trunk.examples[0])), f"Testing {name}"):
            inputs = view_of(study, cohort.runs[0], films.iloc[part], None)
            features = cohort.trunk.features(inputs, {reader.cut for reader in readers})
            for reader in readers:
                outputs = reader.read(features[reader.cut], study.labels(films.iloc[part]))
                for writer, output in zip(writers[reader], outputs, strict=True):
                    writer.append(output.numpy())


class _Reader:
    """A run's trained tail."""

    def __init__(self, cohort: Cohort, run: Run) -> None:
        self.run, self.cut = run, evaluation_cut(cohort, run)
        example, size = cohort.trunk.examples[self.cut], run.blueprint.image_size
        self.tail = Prepared(as_chain(cohort.study.trained(run))[self.cut :], example)
        self.cam = GradCam(self.tail, example, (size, size)) if has_grad_cam(cohort.study, run) else None

    def read(self, features: Tensor, labels: Tensor) -> list[Tensor]:
        if self.cam is None:
            with torch.no_grad():
                return [self.tail(features).cpu()]
        logits, cells = self.cam.cells(features, [None, labels])
        return [logits, *cells]
