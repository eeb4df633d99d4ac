"""What a picture of a film may show. It never depends on a user's mask."""

import numpy as np

from overread.lungs.plausibility import implausible
from overread.lungs.segment import lungs_in
from overread.screening.lettering import find_lettering


class Pictures:
    """The arrays that a report draws, by name."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._films: dict[bytes, dict[str, str]] = {}

    def keep(self, array: np.ndarray) -> str:
        self.arrays[name := f"picture{len(self.arrays)}"] = array
        return name

    def film(self, film: np.ndarray, may_hold_names: bool) -> dict[str, str]:
        """A uint8 film, with the `lungs` that may stay sharp and the `lettering` that may not."""
        if (pixels := film.tobytes()) not in self._films:
            layers = {"film": np.array(film)}
            if may_hold_names:
                lungs = lungs_in(film[None])[0]
                layers |= {"lungs": lungs & (not implausible(lungs, film)), "lettering": find_lettering(film)}
            self._films[pixels] = {name: self.keep(layer) for name, layer in layers.items()}
        return dict(self._films[pixels])
