"""Label cells to class names, and the policy for uncertain and blank findings."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from overread.data.listing import Listing
from overread.data.reading import Reading
from overread.errors import InputError

BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "-", "–", "—", "?")
POSITIVE, NEGATIVE, UNCERTAIN = "positive", "negative", "-1"
TRUTH = dict.fromkeys(("1", "yes", "y", "true", "pos", POSITIVE), POSITIVE) | dict.fromkeys(
    ("0", "no", "n", "false", "neg", NEGATIVE), NEGATIVE
)
NUMBER = re.compile(r"[+-]?\d{1,15}(?:[.,]\d+)?(?:e[+-]?\d\d?)?", re.IGNORECASE)


def parse_number(text: str) -> float | None:
    """With a decimal point or comma, or an exponent, as spreadsheets write them."""
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def parse_label(cell: str) -> str:
    """One spelling for a whole number, and "" for a blank."""
    text = " ".join(cell.replace("−", "-").split())
    if text.casefold() in BLANKS:
        return ""
    number = parse_number(text)
    return str(int(number)) if number is not None and number.is_integer() else text


def parse_labels(cells: pd.Series) -> pd.Series:
    """A column that holds only yes and no, in any spelling, becomes positive and negative."""
    names = {cell: parse_label(cell) for cell in cells.unique()}
    if all(name.casefold() in (*TRUTH, "", UNCERTAIN) for name in names.values()):
        names = {cell: TRUTH.get(name.casefold(), name) for cell, name in names.items()}
    return cells.map(names)


def as_classes(listing: Listing, source: Path) -> Listing:
    """For a column of classes. The table's index must be the file's row numbers."""
    labels = parse_labels(listing.table["label"])
    _refuse_first(
        labels == UNCERTAIN, listing, source, "If -1 means uncertain, give --finding and the column's name."
    )
    unclear = labels.str.contains(r"\||^#|^\d*[.,]\d+$")
    _refuse_first(unclear, listing, source, "Give each film one class.")
    return listing.with_table(listing.table.assign(label=labels)).without(labels == "", "blank label")


def as_finding(listing: Listing, name: str, reading: Reading, source: Path) -> Listing:
    """For a column coded 1, 0, -1 (uncertain) and blank (not mentioned)."""
    codes = listing.table["label"].map(
        {cell: parse_label(cell).casefold() for cell in listing.table["label"].unique()}
    )
    _refuse_first(
        ~codes.isin([*TRUTH, "", UNCERTAIN]), listing, source, "A finding is coded 1, 0, -1 or blank."
    )
    names = {POSITIVE: name, NEGATIVE: f"No {name}"}
    labels = codes.map({code: names[truth] for code, truth in TRUTH.items()})
    for code, kind, policy in (
        (UNCERTAIN, "uncertain", reading.uncertain),
        ("", "blank or not mentioned", reading.blank),
    ):
        if policy == "drop":
            listing = listing.without(codes[listing.table.index] == code, f"{name} is {kind}")
        else:
            labels[codes == code] = names[policy]
            counted = Counter({f"{name} is {kind}, taken as {policy}": int((codes == code).sum())})
            listing = replace(listing, recoded=listing.recoded + counted)
    return listing.with_table(listing.table.assign(label=labels[listing.table.index]))


def _refuse_first(faulty: pd.Series, listing: Listing, source: Path, fix: str) -> None:
    if faulty.any():
        row = faulty.idxmax()
        raise InputError(f"{source}, row {row}, has the label {listing.table['label'][row]!r}. {fix}")
