"""The masks job: a lung mask for each of some films, from the user's files or else from the U-Net."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from overread.arrays import ArrayWriter, chunks, mapped
from overread.data.framing import Framing
from overread.data.headers import file_digest
from overread.data.images import exif_orientation
from overread.data.listing import Listing
from overread.data.masks import find_masks, read_mask
from overread.errors import InputError
from overread.lungs.plausibility import degenerate, implausible
from overread.lungs.segment import WEIGHTS, lungs_in
from overread.progress import track
from overread.study.films import identity
from overread.study.store import Store, job_key, read_json, write_json


@dataclass(frozen=True)
class LungMasks:
    """`faults` says, by film, why its mask is not used; "" for a usable one."""

    key: str
    source: str
    masks: np.ndarray
    faults: pd.Series

    def of(self, films: pd.DataFrame) -> np.ndarray:
        return self.masks[self.faults.index.get_indexer(films.index)]

    def usable(self, films: pd.DataFrame) -> np.ndarray:
        """Masks with the faulty ones emptied, which makes every measure of them NaN."""
        return self.of(films) & (self.faults[films.index] == "").to_numpy()[:, None, None]

    @property
    def usable_share(self) -> float:
        return float((self.faults == "").mean())

    @property
    def fault_counts(self) -> dict[str, int]:
        return self.faults[self.faults != ""].value_counts().to_dict()


class MaskSource:
    """`taken` holds files that belong to the films of another set, whatever their names."""

    def __init__(
        self, listing: Listing, folder: Path | None, framing: Framing, taken: Collection[Path] = ()
    ) -> None:
        self.listing, self.folder, self.framing, self.taken = listing, folder, framing, set(taken)
        self.given = folder is not None or "mask" in listing.table
        self.exists = self.given or listing.chest_films
        self._keys: dict[str, str] = {}

    def for_other_films(self, listing: Listing) -> "MaskSource":
        """Their table's masks; or else those in this folder, if it has any for them; or else the U-Net's."""
        if self.folder is not None and "mask" not in listing.table:
            source = MaskSource(
                listing, self.folder, self.framing, [path for each in self.files for path in each]
            )
            if source.files.any():
                return source
        return MaskSource(listing, None, self.framing)

    @cached_property
    def files(self) -> pd.Series:
        """The user's files for each film, from --masks or else from their table."""
        root, table = self.listing.root, self.listing.table
        if self.folder is None:
            return pd.Series([(root / path,) if path else () for path in table["mask"]], table.index, object)
        films = [Path(os.path.abspath(root / path)) for path in table["path"]]  # noqa: PTH100
        inside = Path(os.path.abspath(self.folder))  # noqa: PTH100
        found = find_masks(self.folder, films, any(film.is_relative_to(inside) for film in films), self.taken)
        return pd.Series(found, table.index, object)

    def digests(self, films: pd.DataFrame) -> list[str | None]:
        files = self.files[films.index] if self.given else [(WEIGHTS,)]
        return ["".join(map(file_digest, each)) or None for each in files]

    def key(self, films: pd.DataFrame) -> str:
        """Remembered, so that a worker need not see the user's files."""
        if (name := identity(films)) not in self._keys:
            self._keys[name] = job_key("masks", films=name, framing=self.framing, sources=self.digests(films))
        return self._keys[name]

    def require_any(self, films: pd.DataFrame, split: str) -> None:
        if self.given and not self.files[films.index].any():
            raise InputError(
                f"{self.folder or 'The mask column'} has no mask for any {split} film. Name them <stem>.png "
                "or <stem>_mask.png. Among the films, they need that second name or a folder named masks."
            )

    def masks(self, films: pd.DataFrame, pixels: np.ndarray, store: Store) -> LungMasks:
        def job(folder: Path) -> None:
            faults: list[str] = []
            with ArrayWriter(folder / "masks.npy", len(films)) as writer:
                for part in track(chunks(len(films), 32), "Finding the lungs"):
                    rows = films.index[part]
                    if self.given:
                        masks = np.stack([self._read(row, pixels[row]) for row in rows])
                        # The user's region may be a heart or one lung, so its shape is not judged.
                        faults += np.where(
                            self.files[rows].map(bool), list(map(degenerate, masks)), "missing"
                        ).tolist()
                    else:
                        masks = lungs_in(pixels[rows])
                        faults += map(implausible, masks, pixels[rows])
                    writer.append(masks)
            write_json(folder / "faults.json", faults)

        folder = store.ensure(key := self.key(films), job)
        faults = pd.Series(read_json(folder / "faults.json"), films.index)
        return LungMasks(key, "given" if self.given else "U-Net", mapped(folder / "masks.npy"), faults)

    def _read(self, row: int, film: np.ndarray) -> np.ndarray:
        table, orientation = self.listing.table, 1
        if self.listing.arrays is not None:
            shape = self.listing.arrays.shape[1:]
        else:
            orientation = exif_orientation(self.listing.root / str(table.at[row, "path"]))
            shape = (int(table["height"][row]), int(table["width"][row]))[:: -1 if orientation > 4 else 1]
        masks = [
            read_mask(path, self.framing, shape, orientation, lambda: lungs_in(film[None])[0])
            for path in self.files[row]
        ]
        return np.any(masks, axis=0) if masks else np.zeros(film.shape, bool)
