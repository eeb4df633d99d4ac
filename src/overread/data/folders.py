"""Class folders, with or without split folders above them."""

import os
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from overread.data.images import SUFFIXES
from overread.data.listing import Listing
from overread.errors import InputError

SPLIT_NAMES = (
    dict.fromkeys(("train", "training"), "train")
    | dict.fromkeys(("val", "valid", "validate", "validation"), "validation")
    | dict.fromkeys(("test", "testing"), "test")
)
LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
# A number alone is not a patient: person12_bacteria and person12_virus are different children.
KERMANY_PATIENT = re.compile(
    r"person\d+_(?:bacteria|virus)|(?:NORMAL2-)?IM-\d+|(?:BACTERIA|VIRUS|NORMAL)-\d+(?=-\d)"
)
LAYOUT = "Put the films in one folder per class, such as DATA/NORMAL/ or DATA/train/NORMAL/."


def visible_files(root: Path) -> list[Path]:
    """Files under `root`, relative to it and sorted, less what operating systems leave behind."""

    def shown(names: list[str]) -> list[str]:
        return [name for name in names if not name.startswith(".") and name.casefold() not in LITTER]

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}.")

    found = []
    for folder, children, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        children[:] = [
            name for name in shown(children) if not here.resolve().is_relative_to((here / name).resolve())
        ]
        found += [here.relative_to(root) / name for name in shown(names)]
    return sorted(found)


def image_files(root: Path) -> list[Path]:
    return [path for path in visible_files(root) if path.suffix.lower() in SUFFIXES]


def read_folders(root: Path) -> Listing:
    files = visible_files(root)
    films = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not films:
        raise InputError(f"{root} holds no images ({', '.join(SUFFIXES)}). {LAYOUT}")
    left_out = Counter({"not an image file": len(files) - len(films)})
    top = Path(os.path.commonpath([path.parent for path in films]))  # an archive's own folder
    if top.name.casefold() in SPLIT_NAMES:
        top = top.parent
    inner = {path.relative_to(top) for path in films}
    has_splits = any(path.parts[0].casefold() in SPLIT_NAMES for path in inner)

    rows = []
    for path in films:
        parts, split = path.relative_to(top).parts, ""
        if has_splits and parts[0].casefold() not in SPLIT_NAMES:
            if Path(*parts[1:]) not in inner:
                raise InputError(
                    f"{root / path} is outside the train, val and test folders beside it. Move it."
                )
            left_out["second copy of the archive"] += 1
            continue
        if has_splits:
            split, parts = SPLIT_NAMES[parts[0].casefold()], parts[1:]
        if len(parts) < 2:
            raise InputError(f"{root / path} is not in one of two or more class folders. {LAYOUT}")
        if len(parts) > 2 and parts[1].casefold() in SPLIT_NAMES and not split:
            split = SPLIT_NAMES[parts[1].casefold()]
        patient = KERMANY_PATIENT.match(path.name)
        rows.append((path.as_posix(), parts[0], patient.group() if patient else "", split))
    return Listing(root, pd.DataFrame(rows, columns=["path", "label", "patient", "split"]), +left_out)
