"""The one table that every kind of data is read into."""

import hashlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from overread.data.images import read_image
from overread.progress import track

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Listing:
    """Films, one to a row of `table`, whose index is the film's place in the decoded pixels.

    The columns are path (relative to `root`), label, patient and split ("" where not given), and
    digest. `arrays` holds the pixels of data that comes as arrays rather than as a file per film.
    """

    root: Path
    table: pd.DataFrame
    left_out: Counter[str] = field(default_factory=Counter)  # films by reason
    arrays: np.ndarray | None = None
    chest_films: bool = True

    def read(self, row: int) -> np.ndarray:
        if self.arrays is not None:
            return self.arrays[row].astype(np.float32) / 255
        return read_image(self.root / str(self.table.at[row, "path"]))

    def without(self, dropped: pd.Series, reason: str) -> "Listing":
        left_out = self.left_out + Counter({reason: int(dropped.sum())})
        return replace(self, table=self.table[~dropped], left_out=left_out)

    def with_digests(self) -> "Listing":
        """Films are known by their content, so that moving one changes nothing and editing one does."""
        if self.arrays is not None:
            digests = [hashlib.sha256(array.data).hexdigest() for array in self.arrays]
        else:
            with ThreadPoolExecutor() as pool:
                paths = [self.root / path for path in self.table["path"]]
                digests = list(track(pool.map(file_digest, paths), "Hashing films", len(paths)))
        return replace(self, table=self.table.assign(digest=digests))


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""  # decoding names the file and the cause, together with any others
