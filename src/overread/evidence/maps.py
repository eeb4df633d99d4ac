"""Stored maps of any method, and the job that makes the costly ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from overread.arrays import ArrayWriter, chunks, mapped
from overread.classifier.classifiers import Classifier
from overread.evidence.explainers import Explainer, Subject
from overread.evidence.predictions import PREDICTING, stored_logits
from overread.explain.grad_cam import upsample
from overread.films.film_set import FilmSet
from overread.measures.agreement import rank_correlation
from overread.measures.focus import central_blob, other_films
from overread.progress import track
from overread.runfolder.jobs import Task, job, read_json, write_json
from overread.runfolder.results import method_name

FILMS_AT_ONCE = 20
REPEATED = 4  # films that are explained twice, if the method samples
Target = Literal["predicted", "true"]


@dataclass(frozen=True)
class Maps:
    """One classifier's maps of `films`, by one method. They are read a few films at a time."""

    task: Task
    films: FilmSet
    size: int

    @property
    def fingerprint(self) -> list[str]:
        return [self.task.key, self.films.fingerprint]

    def read(self, films: FilmSet, target: Target = "predicted", signed: bool = False) -> np.ndarray:
        """[films, S, S]: magnitudes, or signed values summed over channels."""
        folder = self.task.folder
        rows = self.films.positions_of(films)
        if self.task.job in PREDICTING:
            return upsample(
                torch.from_numpy(mapped(folder / f"{target}.npy")[rows]), (self.size,) * 2
            ).numpy()
        if target == "predicted":
            rows = np.array(read_json(folder / "rows.json")["predicted"])[rows]
        return mapped(folder / ("signed.npy" if signed else "magnitude.npy"))[rows]

    def of_partners(self, films: FilmSet, positions: np.ndarray, target: Target = "predicted") -> np.ndarray:
        """The maps of the films at these positions, as `partners` gives them. Empty where there is none."""
        return self.read(films[positions], target) * (positions >= 0)[:, None, None]


@job("attribute", version=3)
def attribute(
    out: Path,
    model: Classifier,
    explain: Explainer,
    references: FilmSet,
    predictions: Task,
    positions: np.ndarray,
) -> None:
    """Some of the predicted films for their true class, then the misread ones again for the predicted class.

    The first paper scores the predicted class. Twins must explain the same class, so they use the true one.
    """
    films = predictions.arguments[1][positions]
    predicted = stored_logits(predictions)[positions].argmax(axis=1)
    misread = np.flatnonzero(predicted != films.labels)
    rows = np.r_[: len(films), misread]
    targets = torch.from_numpy(np.r_[films.labels, predicted[misread]])
    predicted_rows = np.arange(len(films))
    predicted_rows[misread] = np.arange(len(films), len(rows))

    subject = Subject(model.network(), model.config.input, references.images(model.device), model.runtime)
    residuals = []
    changes = []
    repeats: list[float] = []
    with (
        ArrayWriter(out / "magnitude.npy", len(rows)) as sizes,
        ArrayWriter(out / "signed.npy", len(rows)) as signs,
    ):
        for part in track(
            chunks(len(rows), FILMS_AT_ONCE), f"Explaining {model.name} by {method_name(explain.name)}"
        ):
            inputs = model.config.input.normalise(films[rows[part]].images(model.device))
            maps = explain(subject, inputs, targets[part], seed=part.start)
            values = maps.values.nan_to_num()  # a map that was withheld is stored empty
            sizes.append(magnitude(values).float().numpy())
            signs.append((values.sum(dim=1) if values.ndim == 4 else values).float().numpy())
            if explain.sampled and part.start == 0:
                again = explain(subject, inputs[:REPEATED], targets[:REPEATED], seed=-1).values
                repeats = rank_correlation(
                    magnitude(values[:REPEATED]).numpy(), magnitude(again).numpy()
                ).tolist()
            residuals += maps.residual.tolist()
            changes += maps.change.tolist()
    write_json(
        out / "rows.json",
        {"predicted": predicted_rows, "residual": residuals, "change": changes, "repeats": repeats},
    )


def magnitude(values: Tensor) -> Tensor:
    """The map that is shown and scored: absolute values, summed over channels."""
    return values.abs().sum(dim=1) if values.ndim == 4 else values


def partners(films: FilmSet) -> np.ndarray:
    """For each film, the position of another patient's film of its class, or -1."""
    return other_films(films.groups, films.labels)


def fixed_maps(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Maps that know nothing of any film."""
    return {
        "flat": np.broadcast_to(np.float32(1), shape),
        "blob": np.broadcast_to(central_blob(shape[-1]), shape),
    }
