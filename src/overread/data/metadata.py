"""Metadata in a few standard values, which can be grouped by and shown without identifying anyone."""

import re
import string
from collections.abc import Callable

import pandas as pd

from overread.data.labels import parse_number
from overread.data.listing import Listing

FIELDS = ("view", "sex", "age", "site", "device")
EXTRA = "metadata:"  # before the name of a column that the user asked for
AGE_BANDS = ((65, "65 and over"), (40, "40 to 64"), (18, "18 to 39"), (0, "under 18"))
UNITS_PER_YEAR = {"d": 365, "w": 52, "m": 12}
KEPT_VIEWS = {"frontal": ("PA", "AP", "frontal", ""), "pa": ("PA",), "ap": ("AP",)}


def projection_of(text: str) -> str:
    name = re.sub(r"[^A-Z]+", " ", text.upper().replace(".", "")).strip()
    for pattern, view in (
        (r"|UNKNOWN|N ?A", ""),
        (r"(.* )?(L|LL|RL|LAT|LATERAL)( .*)?", "lateral"),
        (r"(.* )?(PA|POSTERO ?ANTERIOR)( .*)?", "PA"),
        (r"(.* )?(AP|ANTERO ?POSTERIOR)( .*)?", "AP"),
        (r"FRONT(AL)?", "frontal"),
    ):
        if re.fullmatch(pattern, name):
            return view
    return "other"


def sex_of(text: str) -> str:
    return {"f": "female", "female": "female", "m": "male", "male": "male"}.get(text.lower(), "")


def age_band(text: str) -> str:
    """From years, or from DICOM's 018M."""
    number = text.lower().rstrip(string.ascii_lowercase)
    if (value := parse_number(number.strip())) is None or value < 0:
        return ""
    years = value / UNITS_PER_YEAR.get(text.lower()[len(number) :][:1], 1)
    return next(band for least, band in AGE_BANDS if years >= least)


STANDARDISE: dict[str, Callable[[str], str]] = {"view": projection_of, "sex": sex_of, "age": age_band}


def standardised(listing: Listing) -> Listing:
    table = listing.table.copy()
    for name in STANDARDISE.keys() & set(table):
        table[name] = table[name].map({text: STANDARDISE[name](text) for text in table[name].unique()})
    return listing.with_table(table)


def with_views(listing: Listing, views: str) -> Listing:
    """A film whose view is unknown counts as frontal."""
    if views == "all":
        return listing
    given = listing.table.get("view", pd.Series("", listing.table.index))
    wanted = [text for text in given.unique() if projection_of(text) in KEPT_VIEWS[views]]
    return listing.without(
        ~given.isin(wanted), f"view is not {views if views == 'frontal' else views.upper()}"
    )


def shareable(table: pd.DataFrame) -> pd.DataFrame:
    """The metadata that may stand in a report. Sites and devices are numbered, commonest first."""
    fields = table[[name for name in table if name in FIELDS or str(name).startswith(EXTRA)]].copy()
    for name in {"site", "device"} & set(fields):
        fields[name] = fields[name].str.casefold()
        known = fields[name][fields[name] != ""].value_counts().index
        fields[name] = fields[name].map(
            {"": ""} | {text: f"{name} {rank}" for rank, text in enumerate(known, start=1)}
        )
    return fields.loc[:, (fields != "").any()]
