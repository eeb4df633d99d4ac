"""Metadata in a few standard values, which can be grouped by and shown without identifying anyone."""

import math
import re
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from overread.data.labels import BLANKS, parse_label, parse_number
from overread.data.listing import Listing
from overread.data.reading import Reading
from overread.imaging.views import is_kept_view, projection_of
from overread.sheets import key_of

FIELDS = ("view", "sex", "age", "site", "device")
OF_THE_PATIENT = ["sex", "age"]  # disease does depend on these, so they are neither leaks nor suspects
EXTRA = "metadata:"  # before the name of a column that the user asked for
SOURCE = f"{EXTRA}data source"  # which of a training's several sources a film came from
VIEW_IN_NAME = r"(?:view\d+_|_vp-)(frontal|lateral|ap|pa|ll|rl)[._][^/]*$"  # CheXpert's and BIMCV's
SEXES = dict.fromkeys(("f", "female", "w", "woman"), "female") | dict.fromkeys(("m", "male", "man"), "male")
AGE = re.compile(r"\d+(?:[.,]\d+)?")
AND_OLDER = re.compile(r"[>≥+]|over|older|more|above|plus")
YOUNGER = re.compile(r"[<≤]|under|younger|less|below")
FEWEST_HOLDERS = 10  # patients, before a value in one of the user's own columns may be printed
MOST_VALUES = 12  # of a column of numbers, before it is cut into thirds
UNIT = r"^[<>≤≥~]\s*|\s*[^\d\s.,]+$"
MOSTLY = 0.9
DAYS = (  # a time may follow
    r"\d{4}[-./]\d\d?[-./]\d\d?",
    r"\d\d?[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d",  # but not version 1.2.10
    r"(?:\d\d?\W*[a-z]{3,9}|[a-z]{3,9}\W*\d\d?)\W+\d\d",
    r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{6})?(?:\.0+)?$",  # as in DICOM
)
DAY_FIRST = r"(?:\d\d?\.|(?:1[3-9]|[23]\d)[-/])"
UNITS_PER_YEAR = {"d": 365, "w": 52, "m": 12}


def sex_of(text: str) -> str:
    """Female, male or "". A number stays a code, as tables differ in which sex it stands for."""
    code = parse_label(text)
    return f"code {code}" if code in ("0", "1", "2") else SEXES.get(key_of(text), "")


def age_band(text: str, starts: Sequence[int]) -> str:
    """The band that holds an age such as 58, 018M, 90+ or 20-29, or "" if no one band surely does."""
    ages = _possible_ages(text.lower())
    starts = sorted(set(starts))
    bands = {bisect(starts, age) for age in ages}
    if len(bands) != 1:
        return ""
    band = bands.pop()
    if band == 0:
        return f"under {starts[0]}"
    return f"{starts[-1]} and over" if band == len(starts) else f"{starts[band - 1]} to {starts[band] - 1}"


def _possible_ages(text: str) -> list[float]:
    """The age in years, or the two ends of its range. Empty if the text gives neither."""
    exact = parse_number(text)
    if exact is not None:
        return [exact] if exact >= 0 else []
    numbers = [float(number.replace(",", ".")) for number in AGE.findall(text)]
    units = re.findall(r"\d\s*([ydwm])(?!ore|ale)", text)
    if not 1 <= len(numbers) <= 2 or text.startswith(("-", "−")):
        return []
    ages = [number / UNITS_PER_YEAR.get(units[0] if units else "", 1) for number in numbers]
    if len(set(units)) > 1:  # as in 2y 3m
        return ages[:1]
    if AND_OLDER.search(text):
        return [ages[0], math.inf]
    if YOUNGER.search(text):
        inclusive = re.search(r"≤|<=|\b(or|and)\b", text)
        return [0, ages[0] if inclusive else math.nextafter(ages[0], 0)]
    return ages


def standardised(listing: Listing, reading: Reading) -> Listing:
    """With view, sex and age in their standard values."""
    readers: dict[str, Callable[[str], str]] = {
        "view": projection_of,
        "sex": sex_of,
        "age": partial(age_band, starts=reading.age_bands),
    }
    table = listing.table.copy()
    for name in readers.keys() & set(table):
        table[name] = table[name].map({text: readers[name](text) for text in table[name].unique()})
    return listing.with_table(table)


def with_views(listing: Listing, views: str) -> Listing:
    """Leaves out the films that a `views` setting does not keep."""
    if views == "all":
        return listing
    given = listing.table.get("view", pd.Series("", listing.table.index))
    named = listing.table["path"][given == ""].str.extract(VIEW_IN_NAME, expand=False).fillna("")
    given = given.mask(given == "", named)
    wanted = [text for text in given.unique() if is_kept_view(text, views)]
    return listing.without(
        ~given.isin(wanted), f"view is not {views if views == 'frontal' else views.upper()}"
    )


def as_numbers(cells: pd.Series) -> pd.Series | None:
    """A column of measurements, with NaN for its blanks, or None if it holds names. Units are dropped."""
    known = cells[~cells.str.casefold().isin(BLANKS)]
    numbers = {text: parse_number(re.sub(UNIT, "", text.replace("−", "-"))) for text in known.unique()}
    values = known.map(numbers).astype(float)
    return values.reindex(cells.index) if len(known) and values.notna().mean() >= MOSTLY else None


def as_dates(cells: pd.Series) -> pd.Series:
    """The cells that name a day, and NaT for the rest. The day comes first in all if it must in one."""
    days = pd.Series(cells.unique(), dtype=str)
    days = days[days.str.match(f"(?:{'|'.join(DAYS)})", case=False)]
    day_first = bool(days.str.match(DAY_FIRST).any())
    dates = pd.to_datetime(
        days.str.replace(r"(?<=\d{8})\.0+$", "", regex=True), "coerce", day_first, format="mixed", utc=True
    )
    return dates.set_axis(days).reindex(cells).set_axis(cells.index)


def are_dates(dates: pd.Series, cells: pd.Series) -> bool:
    """Whether `as_dates` read most of the cells that are not blank."""
    return bool(dates.notna().sum() > (cells != "").sum() / 2)


def metadata_of(table: pd.DataFrame) -> pd.DataFrame:
    """The metadata columns that hold anything, with sites and devices numbered from the commonest."""
    fields = table[[name for name in table if name in FIELDS or str(name).startswith(EXTRA)]].copy()
    for name in {"site", "device"} & set(fields):
        fields[name] = fields[name].str.casefold()
        known = fields[name][fields[name] != ""].value_counts().index
        fields[name] = fields[name].map(
            {"": ""} | {text: f"{name} {rank}" for rank, text in enumerate(known, start=1)}
        )
    return fields.loc[:, (fields != "").any()]


def shareable(table: pd.DataFrame) -> pd.DataFrame:
    """The metadata that may stand in a report: no date, and no value that few of the table's groups hold."""
    fields = metadata_of(table)
    for name in [name for name in fields if name.startswith(EXTRA)]:
        dates = as_dates(fields[name])
        if are_dates(dates, fields[name]):
            fields[name] = _in_thirds(dates, ["early", "middle", "late"])
        else:
            numbers = as_numbers(fields[name])
            if numbers is not None and numbers.nunique() > MOST_VALUES:
                fields[name] = _in_thirds(numbers, ["low", "middle", "high"])
            else:
                fields[name] = fields[name].where(dates.isna(), "")
        holders = table["group"].groupby(fields[name]).transform("nunique")
        fields[name] = fields[name].where(holders >= FEWEST_HOLDERS, "")
    return fields


def _in_thirds(values: pd.Series, names: list[str]) -> pd.Series:
    return pd.cut(values.rank(pct=True), [0, 1 / 3, 2 / 3, 1], labels=names).astype(object).fillna("")
