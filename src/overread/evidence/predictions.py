"""Logits for every film of a set and, from the same forward pass, Grad-CAM."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from torch import Tensor

from overread.arrays import ArrayWriter, chunks, mapped
from overread.classifier.classifiers import VALIDATION, Classifier
from overread.classifier.config import ModelConfig
from overread.errors import NotFiniteError
from overread.evidence.batch_runner import BatchRunner
from overread.evidence.thresholds import Threshold, chosen_locally, chosen_on_validation
from overread.films.film_set import FilmSet
from overread.measures.classification import log_odds
from overread.progress import track
from overread.runfolder.jobs import Task, job

ROUNDING = 1e-4  # a local threshold lies this far below a film's score, which may differ in another batch
Outputs = dict[Classifier, list[Tensor]]  # the logits, and then any maps


@job("evaluate", version=2, together=True)
def predict(out: dict[Classifier, Task], films: FilmSet, with_cam: bool) -> None:
    """Stores logits.npy, and Grad-CAM's coarse maps for the predicted and the true class."""
    runner = BatchRunner(list(out), with_cam)
    names = ["logits", "predicted", "true"] if with_cam else ["logits"]

    def with_maps(batch: FilmSet) -> Outputs:
        return runner.with_grad_cam(batch.images(runner.device), batch.targets())

    _store(out, names, runner, films, with_maps if with_cam else partial(_logits_alone, runner))


@job("head", version=1, together=True)
def predict_findings(
    out: dict[Classifier, Task], films: FilmSet, with_cam: bool, findings: list[ModelConfig]
) -> None:
    """One pass of a head. It stores the findings' logits side by side, and a map for each of those."""
    runner = BatchRunner(list(out), with_cam, findings)
    names = ["logits", "maps"] if with_cam else ["logits"]

    def with_maps(batch: FilmSet) -> Outputs:
        return runner.for_every_class(batch.images(runner.device))

    _store(out, names, runner, films, with_maps if with_cam else partial(_logits_alone, runner))


@job("finding", version=1)
def select_finding(out: Path, head: Task, films: FilmSet, place: int) -> None:
    """What `predict` would store for one finding and some films, from what `predict_findings` did."""
    _, shared, with_cam, _ = head.arguments
    rows = shared.positions_of(films)
    logits = mapped(head.folder / "logits.npy")[rows, 2 * place : 2 * place + 2]
    np.save(out / "logits.npy", logits)
    for name, targets in (
        {"predicted": logits.argmax(axis=1), "true": films.labels}.items() if with_cam else ()
    ):
        np.save(out / f"{name}.npy", mapped(head.folder / "maps.npy")[rows, 2 * place + targets])


PREDICTING = (predict, select_finding)  # the jobs that store logits and coarse maps alike


def _logits_alone(runner: BatchRunner, batch: FilmSet) -> Outputs:
    return {model: [logits] for model, logits in runner.logits(batch.images(runner.device)).items()}


def _store(
    out: dict[Classifier, Task],
    names: list[str],
    runner: BatchRunner,
    films: FilmSet,
    outputs_of: Callable[[FilmSet], Outputs],
) -> None:
    with ExitStack() as files:
        folders = {model: files.enter_context(task.writing()) for model, task in out.items()}
        writers = {
            model: [files.enter_context(ArrayWriter(folder / f"{name}.npy", len(films))) for name in names]
            for model, folder in folders.items()
        }
        for part in track(chunks(len(films), runner.batch_size), f"Testing {runner.name}"):
            for model, outputs in outputs_of(films[part]).items():
                if not outputs[0].isfinite().all():
                    raise NotFiniteError(f"{model.name} gives outputs that are not finite.")
                for writer, output in zip(writers[model], outputs, strict=True):
                    writer.append(output.numpy())


def stored_logits(task: Task) -> np.ndarray:
    """Those that it predicted or, if it made a classifier, those of the validation films."""
    return (
        np.load(task.folder / "logits.npy")
        if task.job in PREDICTING
        else load_file(task.folder / VALIDATION)["logits"]
    )


@dataclass(frozen=True, eq=False)
class ScoredClassifier:
    """A classifier with what it has predicted, for a job that goes on from there."""

    model: Classifier
    predictions: Task
    validation: FilmSet
    validated: Task | None  # none where no threshold is to be chosen
    given_threshold: float | None  # in log-odds
    sensitivity: float | None  # to choose one for
    is_local: bool = False  # whether the validation films are the test films
    causes: Task | None = None  # for a job that does less where there is a shortcut

    @property
    def tasks(self) -> list[Task | None]:
        return [self.predictions, self.validated, self.causes]

    @property
    def fingerprint(self) -> list[object]:
        return [*self.tasks, self.validation, self.given_threshold, self.sensitivity, self.is_local]

    @property
    def cohort(self) -> str:
        return self.model.cohort

    @cached_property
    def logits(self) -> np.ndarray:
        return stored_logits(self.predictions)

    @cached_property
    def threshold(self) -> Threshold | None:
        """The log-odds from which a film is called positive, if it was given or can be chosen."""
        if self.given_threshold is not None:
            return Threshold(self.given_threshold, "weights")
        if self.validated is None:
            return None
        scores = log_odds(stored_logits(self.validated), 1)
        positive = self.validation.labels == 1
        if self.is_local and self.sensitivity:
            return chosen_locally(scores - ROUNDING, positive, self.validation.groups, self.sensitivity)
        return chosen_on_validation(scores, positive, self.validation.groups, self.sensitivity)

    @property
    def thresholds(self) -> np.ndarray | None:
        return None if self.threshold is None else np.array([self.threshold.value])
