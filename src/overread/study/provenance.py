"""What the results say of their own making, with no file path or patient identifier."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from overread.data.listing import Listing
from overread.study.context import Study
from overread.study.films import split_hash
from overread.study.lung_masks import LungMasks

PACKAGES = ("overread", "torch", "torchvision", "timm", "numpy", "scipy", "scikit-learn", "pillow")


def describe_films(
    listing: Listing, classes: tuple[str, ...], used: dict[str, pd.DataFrame]
) -> dict[str, Any]:
    table = listing.table

    def counts(part: pd.DataFrame) -> dict[str, Any]:
        per_class = np.bincount(part["target"], minlength=len(classes)).tolist()
        return {
            "films": len(part),
            "patients": part["group"].nunique(),
            "per_class": per_class,
            "hash": split_hash(part),
        }

    return {
        "classes": classes,
        "positive": classes[1] if len(classes) == 2 else None,
        "chest_films": listing.chest_films,
        "left_out": dict(listing.left_out),
        "recoded": dict(listing.recoded),
        "patient_rule": listing.patient_rule,
        "films_without_patient": int((table["patient"] == "").sum()),
        "splits": {
            name or "none given": {"available": counts(table[table["split"] == name]), "used": counts(part)}
            for name, part in used.items()
        },
    }


def describe_data(study: Study, lungs: LungMasks | None) -> dict[str, Any]:
    films = study.films
    trained = study.films_used.query("split == 'train'")
    used = {
        "train": trained.iloc[:0] if study.given else trained,
        "validation": films.validation,
        "test": films.test,
    }
    masks = None
    if lungs is not None:
        masks = {"source": lungs.source, "faults": lungs.fault_counts, "untreated": _untreated(study)}
    more = {
        "test_split_given": bool((films.source.table["split"] == "test").any()),
        "explained_films": len(study.explained),
    }
    return describe_films(films.listing, films.classes, used) | more | {"masks": masks}


def _untreated(study: Study) -> int:
    """Training films that a remedy left as they were, for want of a usable mask."""
    masks = (study.masks_of_training(run) for run in study.trained_with_masks)
    return max((int((each.faults != "").sum()) for each in masks), default=0)


def describe_software(device: str = "cpu") -> dict[str, str]:
    return {name: version(name) for name in PACKAGES} | {
        "python": platform.python_version(),
        "device": device,
    }
