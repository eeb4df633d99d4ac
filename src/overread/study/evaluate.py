"""The evaluation job: logits and Grad-CAM for every test film, from one forward pass."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from overread.arrays import ArrayWriter, chunks, mapped
from overread.progress import track
from overread.study.abilities import has_grad_cam
from overread.study.cohorts import Cohort
from overread.study.context import Study
from overread.study.films import identity
from overread.study.grid import Run
from overread.study.store import job_key
from overread.study.tails import Tails


def evaluation_key(study: Study, run: Run) -> str:
    return job_key(
        "evaluate",
        model=study.model_keys[run],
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


def evaluate(study: Study, runs: list[Run]) -> None:
    """One cohort's runs."""
    films, tails = study.films.test, Tails(Cohort(study, runs))
    with ExitStack() as files:
        writers = {}
        for tail in tails.each:
            folder = files.enter_context(study.store.writing(evaluation_key(study, tail.run)))
            names = ["logits", "predicted", "true"] if tail.cams else ["logits"]
            writers[tail] = [
                files.enter_context(ArrayWriter(folder / f"{name}.npy", len(films))) for name in names
            ]
        for part in track(chunks(len(films), tails.batch_size), f"Testing {tails.name}"):
            for tail, features in tails.features(study.images(films.iloc[part])).items():
                outputs = tail.read(features, study.labels(films.iloc[part]))
                for writer, output in zip(writers[tail], outputs, strict=True):
                    writer.append(output.numpy())
