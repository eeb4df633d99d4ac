"""A study's films: classes, splits and samples, and their decoded pixels."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from overread.arrays import mapped
from overread.data.classes import number_classes
from overread.data.listing import Listing
from overread.data.pixels import decode
from overread.data.splits import require_enough, sample, split_films
from overread.errors import InputError
from overread.study.spec import DataSettings
from overread.study.store import ALGORITHMS, Store, fingerprint, job_key, read_json, remove, write_json
from overread.training.recipe import Cap


@dataclass(frozen=True)
class Films:
    """`train` is in sampling order, so a recipe's cap takes its start. `test` is in random order."""

    source: Listing  # as it was read
    listing: Listing  # with classes, splits and pseudonyms, less the films that would leak
    classes: tuple[str, ...]
    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame

    def training(self, cap: Cap) -> pd.DataFrame:
        return self.train.iloc[: _count(cap)]


def arrange(source: Listing, settings: DataSettings) -> Films:
    targets, classes = number_classes(source.table["label"], settings.positive)
    listing = split_films(replace(source, table=source.table.assign(target=targets)), settings.seed)
    table = listing.table
    # Pseudonyms count up in the order of the digests, which says nothing of names or dates.
    table = table.assign(
        film=[f"film-{rank:05.0f}" for rank in table["digest"].rank(method="first")],
        pseudonym=[f"patient-{rank:05.0f}" for rank in table["group"].rank(method="dense")],
    )
    train, validation, test = (
        sample(table[table["split"] == split], _count(cap), settings.seed, balanced=split != "test")
        for split, cap in (
            ("train", "all"),
            ("validation", settings.validation_films),
            ("test", settings.test_films),
        )
    )
    require_enough(pd.concat([train, validation, test]), classes)
    return Films(source, replace(listing, table=table), classes, train, validation, test)


def identity(films: pd.DataFrame) -> str:
    """What a job knows of the films that it reads: their content, labels and order."""
    return fingerprint([ALGORITHMS["pixels"], films["digest"].tolist(), films["target"].tolist()])


def pixels_key(listing: Listing, settings: DataSettings) -> str:
    return job_key("pixels", digests=listing.table["digest"].tolist(), size=settings.image_size)


def decoded(listing: Listing, settings: DataSettings, store: Store) -> tuple[Listing, np.ndarray]:
    """The readable films, and the pixels of every row."""

    def job(folder: Path) -> None:
        write_json(folder / "failures.json", decode(listing, settings.image_size, folder / "pixels.npy"))

    key = pixels_key(listing, settings)
    folder = store.ensure(key, job)
    for outdated in set(store.root.glob("pixels-*")) - {folder}:
        remove(outdated)  # large, and quick to make again
    failures = {int(row): cause for row, cause in read_json(folder / "failures.json").items()}
    if failures and not settings.skip_unreadable:
        lines = [
            f"  {listing.root / str(listing.table.at[row, 'path'])}: {cause}"
            for row, cause in failures.items()
        ]
        remove(folder)  # the cause may be a permission or a dropped mount, which no digest sees
        raise InputError(
            "\n".join(["These files cannot be read:", *lines, "Replace them, or give --skip-unreadable."])
        )
    unreadable = pd.Series(listing.table.index.isin(list(failures)), listing.table.index)
    return listing.without(unreadable, "unreadable"), mapped(folder / "pixels.npy")


def _count(cap: Cap | str) -> int | None:
    return cap if isinstance(cap, int) else None
