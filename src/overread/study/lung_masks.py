"""The masks job: a lung mask for each of some films, from the U-Net or from the user."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from overread.arrays import ArrayWriter, chunks, mapped
from overread.data.masks import read_mask
from overread.errors import InputError
from overread.lungs.plausibility import degenerate, implausible
from overread.lungs.segment import segment_lungs
from overread.progress import track
from overread.study.context import Study
from overread.study.grid import Run
from overread.study.store import read_json, write_json

FEWEST_USABLE = 0.8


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


def lung_masks(study: Study, films: pd.DataFrame) -> LungMasks:
    source, framing = study.mask_source, study.spec.framing
    paths = source.paths(films) if source.given else None

    def job(folder: Path) -> None:
        faults: list[str] = []
        with ArrayWriter(folder / "masks.npy", len(films)) as writer:
            for part in track(chunks(len(films), 32), "Finding the lungs"):
                if paths is None:
                    masks = segment_lungs(study.images(films.iloc[part])).numpy()
                    faults += map(implausible, masks, study.pixels[films.index[part]])
                else:
                    # The user's region may be a heart or one lung, so its shape is not judged.
                    masks = np.stack(
                        [
                            read_mask(path, framing) if path else np.zeros((framing.size,) * 2, bool)
                            for path in paths[part]
                        ]
                    )
                    faults += [
                        degenerate(mask) if path else "missing"
                        for mask, path in zip(masks, paths[part], strict=True)
                    ]
                writer.append(masks)
        write_json(folder / "faults.json", faults)

    folder = study.store.ensure(key := source.key(films), job)
    faults = pd.Series(read_json(folder / "faults.json"), films.index)
    return LungMasks(key, "given" if source.given else "U-Net", mapped(folder / "masks.npy"), faults)


def masks_of_tests(study: Study) -> LungMasks | None:
    return lung_masks(study, study.films.test) if study.mask_source.exists else None


def masks_of_training(study: Study, run: Run) -> LungMasks:
    """A remedy leaves a film with no usable mask as it is, so there must be few of them."""
    if (cap := run.recipe.films) not in study.training_masks:
        lungs = lung_masks(study, study.films.training(cap))
        if (usable := (lungs.faults == "").mean()) < FEWEST_USABLE:
            raise InputError(
                f"--remedy {run.remedy} needs usable masks for {FEWEST_USABLE:.0%} of the "
                "training films, and "
                f"{usable:.0%} have one. Give them with --masks."
            )
        study.training_masks[cap] = lungs
    return study.training_masks[cap]
