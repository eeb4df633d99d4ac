"""Where a study's lung masks come from: the user's files, or else the U-Net."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from overread.data.framing import Framing
from overread.data.headers import file_digest
from overread.data.listing import Listing
from overread.data.masks import find_masks
from overread.errors import InputError
from overread.lungs.segment import WEIGHTS
from overread.study.films import identity
from overread.study.store import job_key


class MaskSource:
    def __init__(self, listing: Listing, folder: Path | None, framing: Framing) -> None:
        self.listing, self.folder, self.framing = listing, folder, framing
        self.given = folder is not None or "mask" in listing.table
        self.exists = self.given or listing.chest_films
        self._keys: dict[str, str] = {}

    def paths(self, films: pd.DataFrame) -> list[Path | None]:
        """The user's mask of each film, from --masks or else from their table."""
        return self._paths[films.index].tolist()

    def key(self, films: pd.DataFrame) -> str:
        """Remembered, so that a worker need not see the user's files."""
        if (name := identity(films)) not in self._keys:
            sources = [
                path and file_digest(path) for path in (self.paths(films) if self.given else [WEIGHTS])
            ]
            self._keys[name] = job_key("masks", films=name, framing=self.framing, sources=sources)
        return self._keys[name]

    def require_any(self, films: pd.DataFrame, split: str) -> None:
        if self.given and not any(self.paths(films)):
            raise InputError(
                f"{self.folder or 'The mask column'} has no mask for any {split} film. In "
                "a folder, name them "
                "<stem>.png or <stem>_mask.png."
            )

    @cached_property
    def _paths(self) -> pd.Series:
        root, table = self.listing.root, self.listing.table
        if self.folder is None:
            return pd.Series([root / path if path else None for path in table["mask"]], table.index, object)
        if any((root / path).absolute().is_relative_to(self.folder.absolute()) for path in table["path"]):
            raise InputError(
                f"The files in --masks {self.folder} were read as films too. Keep masks in a folder of their "
                "own, outside the data or named masks."
            )
        return pd.Series(find_masks(self.folder, [Path(path) for path in table["path"]]), table.index, object)
