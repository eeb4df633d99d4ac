"""Some films, with their pixels. Training, validation, test and external films are each one of these."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from overread.arrays import mapped
from overread.data.findings import label_matrix
from overread.data.splits import sample
from overread.devices import CPU, to_device
from overread.runfolder.jobs import fingerprint


@dataclass(frozen=True, eq=False)
class FilmSet:
    """Labelled films. The table's index is each film's row in `pixels_file`, which a dry run may lack.

    If it `is_multilabel`, its classes are findings, and `label_matrix` has the truth. The `target` then
    only balances samples: it is 0 for a film with no finding, or else one more than the place of its rarest.
    """

    table: pd.DataFrame
    classes: tuple[str, ...]
    pixels_file: Path
    is_multilabel: bool = False

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, positions: slice | np.ndarray | list[int]) -> "FilmSet":
        return replace(self, table=self.table.iloc[positions])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the films' files, decoded pixels, labels, patients and order."""
        known = [name for name in ("digest", "content", "target", "group", "stratum") if name in self.table]
        columns = [self.table[name].tolist() for name in known]
        return fingerprint([len(self.classes), columns, *([self.label_matrix] if self.is_multilabel else [])])

    @property
    def split_hash(self) -> str:
        """A hash of the files, labels and order alone, which stays the same between releases."""
        return fingerprint([1, self.table["digest"].tolist(), self.table["target"].tolist()])

    @property
    def labels(self) -> np.ndarray:
        return self.table["target"].to_numpy()

    @property
    def label_matrix(self) -> np.ndarray:
        """[films, findings]: 1, 0, or NaN where unknown."""
        return label_matrix(self.table, self.classes)

    @property
    def groups(self) -> np.ndarray:
        """A name that the films of one patient or picture share."""
        return self.table["group"].to_numpy()

    @property
    def strata(self) -> np.ndarray | None:
        """A number that films of one source and view share, where training balances the classes by those.

        Several findings have a column each.
        """
        if self.is_multilabel and "stratum" in self.table:
            return np.array(self.table["stratum"].tolist())
        return self.table["stratum"].to_numpy() if "stratum" in self.table else None

    @property
    def per_class(self) -> np.ndarray:
        if self.is_multilabel:
            return (self.label_matrix == 1).sum(axis=0)
        return np.bincount(self.labels, minlength=len(self.classes))

    @property
    def rarest_patients(self) -> int:
        """The patients of the class that has fewest."""
        return int(self.table.groupby("target")["group"].nunique().min())

    @property
    def pixels(self) -> np.ndarray:
        """uint8 [N, S, S]."""
        return mapped(self.pixels_file)[self.table.index.to_numpy()]

    def images(self, device: torch.device = CPU) -> Tensor:
        """[N, 1, S, S] in [0, 1]."""
        return to_device(self.pixels, device)[:, None] / 255

    def targets(self, device: torch.device = CPU) -> Tensor:
        """What a loss takes: the classes' numbers or, for several findings, the label matrix."""
        if self.is_multilabel:
            return to_device(torch.tensor(self.label_matrix), device)
        return to_device(torch.tensor(self.labels, dtype=torch.long), device)

    def positions_of(self, films: "FilmSet") -> np.ndarray:
        positions = self.table.index.get_indexer(films.table.index)
        assert (positions >= 0).all()
        return positions

    def sample(self, count: int | None, seed: int, balanced: bool = True) -> "FilmSet":
        return replace(self, table=sample(self.table, count, seed, balanced))

    def first_of_each_class(self, count: int) -> "FilmSet":
        return replace(self, table=self.table.groupby("target").head(count))

    def without_patients(self) -> "FilmSet":
        """These films less their groups, for a job that need not run again when only ids change."""
        return replace(self, table=self.table.drop(columns="group", errors="ignore"))
