"""Feature banks: a frozen trunk's output for one view of the films, read by every run above it."""

import math
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from overread.arrays import ArrayWriter, mapped
from overread.devices import full_precision, to_device
from overread.errors import InputError
from overread.files import atomically
from overread.films.film_set import FilmSet
from overread.progress import track
from overread.training.cohorts import Cohort
from overread.training.trainer import Examples


class Banks:
    """`folder` is named after a training task, whose key covers all that the features depend on."""

    def __init__(self, cohort: Cohort, folder: Path) -> None:
        self.views = cohort.views
        self.trunk = cohort.trunk
        self.folder = folder

    def examples(self, view: int | None, cuts: Collection[int]) -> dict[int, Examples]:
        """By cut: a view of the training films or, for None, the validation films."""
        films = self.views.validation if view is None else self.views.training
        paths = {cut: self.folder / f"view{view}-cut{cut}.npy" for cut in cuts if cut > 0}
        missing = {cut: path for cut, path in paths.items() if not path.exists()}
        if missing:
            self._fill(films, view, missing)
        return {0: self.views.examples(films, view)} | {
            cut: self._read(path, films) for cut, path in paths.items()
        }

    def drop(self, view: int) -> None:
        for path in self.folder.glob(f"view{view}-*"):
            path.unlink()

    def _fill(self, films: FilmSet, view: int | None, paths: dict[int, Path]) -> None:
        def features(part: slice) -> dict[int, np.ndarray]:
            inputs = self.views.inputs(films[part], view)
            # The validation films set the threshold, so theirs stay in float32.
            with full_precision() if view is None else self.views.training_precision():
                found = self.trunk.features(inputs, paths)
            halves = {cut: each.half().movedim(1, -1) for cut, each in found.items()}  # channels last
            largest = torch.stack([each.abs().amax() for each in halves.values()]).amax()
            if not math.isfinite(largest.item()):
                raise InputError(
                    f"{self.views.run.blueprint.arch} has features too large to bank. Use --depth full."
                )
            return {cut: each.cpu().numpy() for cut, each in halves.items()}

        runtime = self.views.runtime
        example = self.trunk.examples[0]
        with ExitStack() as files:
            writers = {
                cut: files.enter_context(ArrayWriter(files.enter_context(atomically(path)), len(films)))
                for cut, path in paths.items()
            }
            batches = runtime.in_batches(features, len(films), example)
            count = math.ceil(len(films) / runtime.batch_size(example))
            for batch in track(batches, "Running the frozen trunk", count):
                for cut, values in batch.items():
                    writers[cut].append(values)

    def _read(self, path: Path, films: FilmSet) -> Examples:
        def fetch(rows: np.ndarray) -> Tensor:
            return to_device(mapped(path)[rows], self.views.device).movedim(-1, 1).float()

        return Examples(fetch, films.targets(self.views.device), strata=films.strata)
