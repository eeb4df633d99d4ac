"""Lung masks as files, each at its image's size."""

from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from overread.data.folders import image_files, is_mask
from overread.data.masks import mask_names
from overread.errors import InputError
from overread.files import atomically
from overread.imaging.grey import UnreadableError
from overread.imaging.images import read_image
from overread.lungs.plausibility import implausible
from overread.lungs.segment import BATCH, segment_each
from overread.progress import track

MOST_PIXELS = 4_000_000  # held in a batch, before its last film


def write_masks(images: Path, out: Path) -> tuple[int, dict[Path, str]]:
    """Writes a mask for each image. Returns how many, and why any look implausible."""
    root, films = (
        (images, list(filterfalse(is_mask, image_files(images))))
        if images.is_dir()
        else (images.parent, [Path(images.name)])
    )
    if not films:
        raise InputError(f"{images} holds no images.")
    names = mask_names(films)
    for name in names:
        if (out / name).exists() and not _written_here(out / name):
            raise InputError(
                f"{out / name} exists and is not one of overread's masks. Give --out another folder."
            )
    doubts = {}
    unreadable: list[str] = []
    name_of = dict(zip(films, names, strict=True))
    for batch in _read_in_batches(root, films, unreadable):
        for (film, image), mask in zip(batch.items(), segment_each(list(batch.values())), strict=True):
            _save_mask(mask, out / name_of[film])
            fault = implausible(mask, image)
            if fault:
                doubts[film] = fault
    if unreadable:
        raise InputError(
            "\n".join([*unreadable, f"The other {len(films) - len(unreadable)} masks were written."])
        )
    return len(films), doubts


def _read_in_batches(
    root: Path, films: list[Path], unreadable: list[str]
) -> Iterator[dict[Path, np.ndarray]]:
    """Adds the reason to `unreadable` for each film that is."""
    batch = {}
    for film in track(films, "Finding the lungs"):
        try:
            batch[film] = read_image(root / film)
        except UnreadableError as error:
            unreadable.append(str(error))
        if len(batch) == BATCH or sum(each.size for each in batch.values()) > MOST_PIXELS:
            yield batch
            batch = {}
    if batch:
        yield batch


def _save_mask(mask: np.ndarray, path: Path) -> None:
    note = PngInfo()
    note.add_text("Software", "overread")
    with atomically(path) as draft:
        Image.fromarray(mask.astype(np.uint8) * 255).save(draft, "PNG", pnginfo=note)


def _written_here(path: Path) -> bool:
    """A film, or a mask that someone drew, is never written over."""
    try:
        with Image.open(path) as image:
            return image.info.get("Software") == "overread"
    except OSError:
        return path.stat().st_size == 0
