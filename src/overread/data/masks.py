"""The user's own masks, and where a film's mask is looked for."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from overread.data.folders import image_files, stem_of
from overread.data.framing import Framing
from overread.data.images import read_image
from overread.errors import InputError

LABEL_MAP = 16 / 255  # a mask no brighter than this numbers its regions, and all of them count


def read_mask(path: Path, framing: Framing) -> np.ndarray:
    values = read_image(path)
    inside = values > 0 if values.max() <= LABEL_MAP else values >= values.max() / 2
    return framing.mask(inside)


def mask_names(films: Sequence[Path]) -> list[Path]:
    """<stem>.png for each film, or its whole relative path where films share a stem."""
    stems = Counter(stem_of(film).casefold() for film in films)
    names = [
        (film.parent if stems[stem_of(film).casefold()] > 1 else Path()) / f"{stem_of(film)}.png"
        for film in films
    ]
    for name, count in Counter(name.as_posix().casefold() for name in names).items():
        if count > 1:
            raise InputError(
                f"{count} films differ only in their ending, and would share {name}. Rename them."
            )
    return names


def find_masks(folder: Path, films: Sequence[Path]) -> list[Path | None]:
    """Each film's <stem>.png or <stem>_mask.png, anywhere under `folder`.

    Where films or masks share a stem, the mask's own folders must be the last folders of the film's.
    """
    if not folder.is_dir():
        raise InputError(f"--masks {folder} is not a folder.")
    by_stem = defaultdict(list)
    for mask in image_files(folder):
        for stem in {mask.stem.casefold(), mask.stem.casefold().removesuffix("_mask")}:
            by_stem[stem].append(mask)
    namesakes = defaultdict(list)
    for film in films:
        namesakes[stem_of(film).casefold()].append(film)

    def mirrors(mask: Path, film: Path) -> bool:
        own, films = ([name.casefold() for name in path.parent.parts[::-1]] for path in (mask, film))
        return films[: len(own)] == own

    found: list[Path | None] = []
    for film in films:
        masks, rivals = by_stem[stem_of(film).casefold()], namesakes[stem_of(film).casefold()]
        if len(masks) > 1 or len(rivals) > 1:
            masks = [mask for mask in masks if mirrors(mask, film)] or masks * (len(rivals) == 1)
            if len(masks) > 1 or any(
                mirrors(mask, rival) for mask in masks for rival in rivals if rival != film
            ):
                raise InputError(
                    f"It is unclear whether {folder / masks[0]} is the mask of {film}, as others share its "
                    "name. Keep one mask per film, in the same subfolders as the films."
                )
        found.append(folder / masks[0] if masks else None)
    return found
