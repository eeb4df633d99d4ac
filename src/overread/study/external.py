"""An external test set: films from elsewhere, which the study's runs read and never learn from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from overread.data.classes import number_classes
from overread.data.listing import Listing
from overread.data.sources import list_films
from overread.data.splits import FEWEST_PER_CLASS, groups_of, require_enough, sample
from overread.errors import InputError
from overread.study.context import Study
from overread.study.decoding import copies_among, decoded
from overread.study.films import Films, count_of, were_seen, with_pseudonyms, without_odd_tests
from overread.study.spec import SourceSettings, Spec


@contextmanager
def _named_in_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"In the external set: {error}\nIts flags are settings, as in --set external.finding=NAME."
        ) from error


def list_external(data: Path, spec: Spec, classes: tuple[str, ...]) -> Listing:
    """Every film, whatever its split, with the study's class numbers."""
    with _named_in_errors():
        listing = list_films(data, spec.external)
        targets = _targets(listing.table["label"], classes, spec.external)
        table = listing.table.assign(target=targets, split="test")
        require_enough(table.assign(group=groups_of(table)), classes, ["test"])
    return listing.with_table(table)


def _targets(labels: pd.Series, classes: tuple[str, ...], settings: SourceSettings) -> pd.Series:
    """Of two classes, only the positive one need share the study's name for it."""
    theirs, ours = labels.str.strip().str.casefold(), [name.casefold() for name in classes]
    if set(theirs) == set(ours) and settings.positive is None:
        return theirs.map(ours.index)
    if len(ours) == theirs.nunique() == 2 and (settings.positive or ours[1] in set(theirs)):
        return number_classes(labels, settings.positive or classes[1])[0]
    advice = (
        f"Name the one that is {classes[1]} with external.positive."
        if theirs.nunique() == 2 == len(ours)
        else "Make them agree."
    )
    raise InputError(
        f"Its classes are {', '.join(sorted(set(labels))[:10])}, and the study's are "
        f"{', '.join(classes)}. {advice}"
    )


def external_study(study: Study) -> Study | None:
    """The study with the external films as its test films, less any patient whom it already uses."""
    if study.external is None:
        return None
    spec, own = study.spec, study.films
    with _named_in_errors():
        reading = spec.data.model_copy(update={"skip_unreadable": spec.external.skip_unreadable})
        listing, pixels_file = decoded(study.external, spec.model_copy(update={"data": reading}), study.store)
        listing = without_odd_tests(_without_known_patients(study, listing, pixels_file), spec.external)
        table = with_pseudonyms(listing.table.assign(group=groups_of(listing.table)), "external-")
        test = sample(table, count_of(spec.external.test_films), spec.data.seed, balanced=False)
        require_enough(test, own.classes, ["test"])
    listing = listing.with_table(table)
    external = study.tested_on(
        Films(listing, listing, own.classes, own.train, own.validation, test, None), pixels_file
    )
    external.mask_source.require_any(test, "external")
    return external


def _without_known_patients(study: Study, listing: Listing, pixels_file: Path) -> Listing:
    """A patient is known by a file, a picture or an id."""
    table, used, groups = listing.table, study.films_used, groups_of(listing.table)
    known = table["digest"].isin(used["digest"])
    if study.films.audit_seen:
        known |= were_seen(table, study.films.audit_seen)
    if listing.chest_films and study.listed.chest_films:
        known |= copies_among(pixels_file, table.index, study.pixels_file, used.index)
    known = known.groupby(groups).transform("any")
    if known.all():
        raise InputError("Every film is also in the study's data.")
    listing = listing.without(known, "also in the study's data")
    if study.spec.external.unrelated_ids:
        return listing

    ids = set(used["patient"].str.casefold()) - {""}
    shared = table["patient"].str.casefold().isin(ids).groupby(groups).transform("any")[~known]
    if (~shared).groupby(table["target"]).sum().min() < FEWEST_PER_CLASS <= shared.sum():
        raise InputError(
            f"{shared.sum():,} of its {len(shared):,} films have the same ids as patients in the study's "
            "data, which leaves too few. If those ids belong to other people, give --set "
            "external.unrelated_ids=true."
        )
    return listing.without(shared, "patients with the same ids as in the study's data")
