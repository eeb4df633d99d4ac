"""The masks job: a lung mask for every test film, from the U-Net or from the user."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from overread.arrays import ArrayWriter, chunks, mapped
from overread.data.headers import file_digest
from overread.data.masks import find_masks, read_mask
from overread.errors import InputError
from overread.lungs.plausibility import degenerate, implausible
from overread.lungs.segment import WEIGHTS, segment_lungs
from overread.progress import track
from overread.study.context import Study
from overread.study.films import identity
from overread.study.store import job_key, read_json, write_json


@dataclass(frozen=True)
class LungMasks:
    """`faults` says, by test film, why its mask is not used; "" for a usable one."""

    key: str
    given: bool
    masks: np.ndarray
    faults: pd.Series

    def of(self, films: pd.DataFrame) -> np.ndarray:
        return self.masks[self.faults.index.get_indexer(films.index)]

    def usable(self, films: pd.DataFrame) -> np.ndarray:
        """Masks with the faulty ones emptied, which makes every measure of them NaN."""
        return self.of(films) & (self.faults[films.index] == "").to_numpy()[:, None, None]


def given_masks(study: Study) -> list[Path | None] | None:
    """The user's mask of each test film, from --masks or else from their table. None if they gave none."""
    listing, test = study.films.source, study.films.test
    if study.masks:
        if any(
            (listing.root / path).absolute().is_relative_to(study.masks.absolute()) for path in test["path"]
        ):
            raise InputError(
                f"The files in --masks {study.masks} were read as films too. Keep masks in a folder of their "
                "own, outside the data or named masks."
            )
        found = find_masks(study.masks, [Path(path) for path in listing.table["path"]])
        paths = pd.Series(found, listing.table.index, dtype=object)[test.index].tolist()
    elif "mask" in test:
        paths = [listing.root / path if path else None for path in test["mask"]]
    else:
        return None
    if not any(paths):
        source = study.masks or "The table's mask column"
        raise InputError(
            f"{source} has no mask for any test film. In a folder, name them <stem>.png or <stem>_mask.png."
        )
    return paths


def lung_masks(study: Study) -> LungMasks | None:
    films, framing, paths = study.films.test, study.spec.framing, given_masks(study)
    if paths is None and not study.films.listing.chest_films:
        return None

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

    sources = [path and file_digest(path) for path in paths or [WEIGHTS]]
    key = job_key("masks", films=identity(films), framing=framing, sources=sources)
    folder = study.store.ensure(key, job)
    return LungMasks(
        key,
        paths is not None,
        mapped(folder / "masks.npy"),
        pd.Series(read_json(folder / "faults.json"), films.index),
    )
