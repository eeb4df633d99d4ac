"""CSV, TSV and xlsx files as tables of text, however they were saved."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import openpyxl
import pandas as pd

from overread.errors import InputError
from overread.text import MAX_BYTES, read_text

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xlsm")
DELIMITERS = ",;\t|"
TITLE_ROWS = 30
MAX_ROWS = 2_000_000
Rows = Iterator[tuple[int, list[str]]]  # with the number that a spreadsheet shows


def key_of(name: str) -> str:
    """Case, spaces and punctuation do not tell columns apart."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def read_sheet(path: Path, wanted: Iterable[str], expected: str) -> pd.DataFrame:
    """Cells as stripped text, indexed by row number. The header is the first row to name a `wanted` column.

    `expected` ends the message if there is no such row.
    """
    keys, found, first_rows = set(map(key_of, wanted)), [], []
    for rows in _worksheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _delimited(path):
        for _, cells in islice(rows, TITLE_ROWS):
            first_rows.append(cells)
            if not keys.isdisjoint(map(key_of, cells)) and sum(map(bool, cells)) > 1:
                found.append((cells, rows))
                break
    if not found:
        seen = ", ".join(max(first_rows, key=len, default=[])[:12])[:200]
        raise InputError(
            f"{path} has no header row with {expected}" + (f" It starts with: {seen}" if seen else "")
        )
    if len(found) > 1 and path.suffix.lower().startswith(".xls"):
        raise InputError(
            f"{path} has {len(found)} worksheets of films. Keep one, with a split column if need be."
        )
    return _as_table(path, *max(found, key=lambda each: len(each[0])))


def column(sheet: pd.DataFrame, name: str, path: Path) -> pd.Series:
    matches = [place for place, each in enumerate(sheet.columns) if key_of(each) == key_of(name)]
    if len(matches) != 1:
        fault = f"{len(matches)} columns" if matches else "no column"
        raise InputError(f"{path} has {fault} named {name!r}. Its columns are: {', '.join(sheet.columns)}.")
    return sheet.iloc[:, matches[0]]


def _as_table(path: Path, header: list[str], rows: Rows) -> pd.DataFrame:
    body: list[list[str]] = []
    numbers, width = [], max(place for place, name in enumerate(header, start=1) if name)
    for number, cells in rows:
        if not any(cells) or cells == header:  # joined files repeat their header
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, row {number}, has more cells than the header. Put quotes round a value that "
                "holds the separator."
            )
        if len(body) == MAX_ROWS:
            raise InputError(f"{path} is past the limit of {MAX_ROWS:,} rows. Keep only the films to study.")
        numbers.append(number)
        body.append(cells[:width] + [""] * (width - len(cells)))
    if not body:
        raise InputError(f"{path} has a header but no rows.")
    return pd.DataFrame(body, numbers, header[:width], dtype=str)


def _clean(cell: object) -> str:
    return "" if cell is None else str(cell).strip().strip("\u200b\ufeff")


def _delimited(path: Path) -> list[Rows]:
    """One reading for each separator."""
    text = read_text(path)
    if text.count("\n") > 2 * MAX_ROWS:
        raise InputError(f"{path} is past the limit of {MAX_ROWS:,} rows. Keep only the films to study.")

    def rows(delimiter: str) -> Rows:
        lines = (line.group() for line in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text))
        reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t"), 0
        try:
            for number, cells in enumerate(reader, start=1):
                if (
                    len(cells) > 0
                    and cells[-1].endswith("\n")
                    and cells[-1].count("\n") > 1
                    and delimiter in cells[-1]
                ):
                    raise csv.Error("a quotation mark is never closed")
                yield number, list(map(_clean, cells))
        except csv.Error as error:
            raise InputError(f"{path}, near row {number}: {error}. Save it again as CSV.") from error

    return [rows(delimiter) for delimiter in DELIMITERS if delimiter in text]


def _worksheets(path: Path) -> list[Rows]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks past the limit of {MAX_BYTES:,} bytes. Save it as CSV.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a readable xlsx file ({error}). Save it again, with no password."
        ) from error
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        sheet.reset_dimensions()  # some writers state too small a range
    return [
        ((number, list(map(_clean, cells))) for number, cells in enumerate(sheet.values, start=1))
        for sheet in sheets
    ]
