"""A study's films: classes, splits and samples, and their decoded pixels."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from overread.arrays import mapped
from overread.data.classes import number_classes
from overread.data.listing import SPLITS, Listing
from overread.data.pixels import decode
from overread.data.splits import (
    TINY_VALIDATION,
    groups_of,
    require_enough,
    sample,
    split_films,
    split_for_audit,
)
from overread.errors import InputError
from overread.measures.duplicates import SMALLEST_SIDE, same_pictures
from overread.study.spec import DataSettings, Spec
from overread.study.store import ALGORITHMS, Store, fingerprint, job_key, read_json, remove, write_json
from overread.training.recipe import Cap


@dataclass(frozen=True)
class Films:
    """`train` is in sampling order, so a recipe's cap takes its start. `test` is in random order."""

    source: Listing  # with class numbers and groups, and its splits as they were given
    listing: Listing  # with classes, splits and pseudonyms, less the films that would leak
    classes: tuple[str, ...]
    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame
    audit_seen: Collection[str] | None

    def training(self, cap: Cap) -> pd.DataFrame:
        return self.train.iloc[: count_of(cap)]


def arrange(source: Listing, settings: DataSettings, audit_seen: Collection[str] | None = None) -> Films:
    """For an audit, `audit_seen` names the films that its models are known to have learned from."""
    targets, classes = number_classes(source.table["label"], settings.positive)
    source = source.with_table(source.table.assign(target=targets, group=groups_of(source.table)))
    listing = (
        split_films(source, settings.seed) if audit_seen is None else split_for_audit(source, audit_seen)
    )
    table = with_pseudonyms(listing.table)
    train, validation, test = (
        sample(table[table["split"] == split], count_of(cap), settings.seed, balanced=split != "test")
        for split, cap in (
            ("train", "all"),
            ("validation", settings.validation_films),
            ("test", settings.test_films),
        )
    )
    require_enough(pd.concat([train, validation, test]), classes, SPLITS if audit_seen is None else ["test"])
    if (
        audit_seen is not None
        and np.bincount(validation["target"], minlength=len(classes)).min() < TINY_VALIDATION
    ):
        validation = validation.iloc[:0]  # too few to choose a threshold on
    return Films(source, listing.with_table(table), classes, train, validation, test, audit_seen)


def with_pseudonyms(table: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """They count up in the order of the digests, which says nothing of names or dates."""
    return table.assign(
        film=[f"{prefix}film-{rank:05.0f}" for rank in table["digest"].rank(method="first")],
        pseudonym=[f"{prefix}patient-{rank:05.0f}" for rank in table["group"].rank(method="dense")],
    )


def identity(films: pd.DataFrame) -> str:
    """What a job knows of the films that it reads: their content, labels and order."""
    return fingerprint([ALGORITHMS["pixels"], films["digest"].tolist(), films["target"].tolist()])


def pixels_key(listing: Listing, spec: Spec) -> str:
    return job_key(
        "pixels", digests=listing.table["digest"].tolist(), framing=spec.framing, chest=listing.chest_films
    )


def is_decoded(listing: Listing, spec: Spec, store: Store) -> bool:
    """Whether `decoded` would only read."""
    key = pixels_key(listing, spec)
    return key in store and (spec.data.skip_unreadable or not read_json(store[key] / "failures.json"))


def has_signatures(listing: Listing, spec: Spec) -> bool:
    """Whether near duplicates can be found."""
    return listing.chest_films and spec.framing.size >= SMALLEST_SIDE


def decoded(listing: Listing, spec: Spec, store: Store) -> tuple[Listing, Path]:
    """The readable films, and a file of the pixels of every row. Near duplicates share a `picture`."""

    def job(folder: Path) -> None:
        write_json(folder / "failures.json", decode(listing, spec.framing, folder / "pixels.npy"))
        pictures = (
            same_pictures(mapped(folder / "pixels.npy"))
            if has_signatures(listing, spec)
            else pd.factorize(listing.table["digest"])[0]
        )
        np.save(folder / "pictures.npy", pictures)

    folder = store.ensure(pixels_key(listing, spec), job)
    digests = listing.table["digest"]
    listing = listing.with_table(
        listing.table.assign(picture=digests.groupby(np.load(folder / "pictures.npy")).transform("first"))
    )
    failures = {int(row): cause for row, cause in read_json(folder / "failures.json").items()}
    if failures and not spec.data.skip_unreadable:
        lines = [
            f"  {listing.root / str(listing.table.at[row, 'path'])}: {cause}"
            for row, cause in failures.items()
        ]
        remove(folder)  # the cause may be a permission or a dropped mount, which no digest sees
        raise InputError(
            "\n".join(["These files cannot be read:", *lines, "Replace them, or give --skip-unreadable."])
        )
    unreadable = pd.Series(listing.table.index.isin(list(failures)), listing.table.index)
    return listing.without(unreadable, "unreadable"), folder / "pixels.npy"


def drop_other_pixels(store: Store, in_use: Collection[Path]) -> None:
    """They are large, and quick to make again."""
    for outdated in set(store.root.glob("pixels-*")) - {file.parent for file in in_use}:
        remove(outdated)


def count_of(cap: Cap | str) -> int | None:
    return cap if isinstance(cap, int) else None
