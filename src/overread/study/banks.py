"""Feature banks: a frozen trunk's output for one view of the films, read by every run above it."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from overread.arrays import ArrayWriter, chunks, mapped
from overread.devices import to_device
from overread.errors import InputError
from overread.explain.prepare import batch_size_for
from overread.files import atomically, remove
from overread.progress import track
from overread.study.context import Study
from overread.study.films import identity
from overread.study.grid import Run
from overread.study.store import job_key
from overread.study.views import inputs_of, unbanked
from overread.training.trainer import Examples
from overread.training.trunk import Trunk

BYTES_PER_VALUE = 2


def drop_other_banks(study: Study, cohorts: list[list[Run]]) -> None:
    """Those that an interrupted cohort left under the name of a run that has since finished."""
    for folder in (study.folder.scratch / "banks").glob("*"):
        if folder.name not in {study.training_keys[runs[0]] for runs in cohorts}:
            remove(folder)


class Banks:
    """A cohort's banks. Any of its runs can stand for it, as they share films, views and trunk."""

    def __init__(self, study: Study, run: Run, trunk: Trunk) -> None:
        self.study, self.run, self.trunk = study, run, trunk
        self.folder = study.folder.scratch / "banks" / study.training_keys[run]

    def examples(self, films: pd.DataFrame, view: int | None, cuts: Collection[int]) -> dict[int, Examples]:
        paths = {cut: self._path(films, view, cut) for cut in cuts if cut > 0}
        if missing := {cut: path for cut, path in paths.items() if not path.exists()}:
            self._fill(films, view, missing)
        banked = {cut: self._read(path, films) for cut, path in paths.items()}
        return {0: unbanked(self.study, self.run, films, view)} | banked

    def drop(self, films: pd.DataFrame, view: int | None) -> None:
        for cut in range(len(self.trunk.examples)):
            self._path(films, view, cut).unlink(missing_ok=True)

    def _path(self, films: pd.DataFrame, view: int | None, cut: int) -> Path:
        # The run's own key covers the trunk's weights, the augmentation, the remedy and the device.
        key = job_key(
            "bank", run=self.study.training_keys[self.run], films=identity(films), view=view, cut=cut
        )
        return self.folder / f"{key}.npy"

    def _fill(self, films: pd.DataFrame, view: int | None, paths: dict[int, Path]) -> None:
        with ExitStack() as files:
            writers = {
                cut: files.enter_context(ArrayWriter(files.enter_context(atomically(path)), len(films)))
                for cut, path in paths.items()
            }
            for part in track(
                chunks(len(films), batch_size_for(self.trunk.examples[0])), "Running the frozen trunk"
            ):
                inputs = inputs_of(self.study, self.run, films.iloc[part], view)
                for cut, features in self.trunk.features(inputs, paths).items():
                    if not features.abs().max() <= torch.finfo(torch.float16).max:
                        raise InputError(
                            f"{self.run.blueprint.arch} has features too large to bank. Use --depth full."
                        )
                    writers[cut].append(features.half().movedim(1, -1).cpu().numpy())  # channels last

    def _read(self, path: Path, films: pd.DataFrame) -> Examples:
        def fetch(rows: np.ndarray) -> Tensor:
            return to_device(mapped(path)[rows], self.study.device).movedim(-1, 1).float()

        return Examples(fetch, self.study.labels(films))
