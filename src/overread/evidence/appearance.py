"""The stored appearance of films, which needs no model."""

from pathlib import Path

import numpy as np
import torch

from overread.arrays import chunks
from overread.films.masks import Masks, found_lungs
from overread.measures.appearance import appearance
from overread.measures.traits import traits
from overread.runfolder.jobs import Task, job
from overread.runfolder.profiles import Profile

PROFILED = 100  # films


@job("appearance", version=1)
def describe(out: Path, masks: Masks) -> None:
    films = [masks.films[part] for part in chunks(len(masks.films), 32)]
    parts = [appearance(each.images(), torch.from_numpy(masks.of(each))) for each in films]
    families = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
    np.savez(out / "appearance.npz", allow_pickle=False, **families)


def stored_appearance(task: Task, rows: np.ndarray) -> dict[str, np.ndarray]:
    with np.load(task.folder / "appearance.npz") as stored:
        return {name: values[rows] for name, values in stored.items()}


def profile_of(pixels: np.ndarray) -> Profile:
    """Always by the U-Net's lungs, as new films will come with no masks."""
    found = traits(pixels, found_lungs(pixels))
    return Profile(films=len(found), means=found.mean().to_dict(), deviations=found.std().to_dict())
