"""Checks on the data alone: duplicates, patients in two splits, and headers that give the label away."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from overread.data.listing import Listing
from overread.data.metadata import EXTRA, as_numbers, metadata_of
from overread.data.splits import sample
from overread.measures.intervals import Resampling
from overread.measures.leaks import held_out_auc
from overread.study.films import rarest_patients
from overread.study.findings import DATA_RULES, films_finding, headers_finding, separation_finding

HEADER_FIELDS = ("width", "height", "aspect", "mode", "format", "jpeg_quality")
SPOKEN = {
    "mode": "colour mode",
    "format": "file format",
    "jpeg_quality": "JPEG quality",
    "aspect": "aspect ratio",
}
NOT_LEAKS = ["sex", "age"]  # disease does depend on these
LEAK_FILMS = 10_000


def check_data(listing: Listing, overlaps_mended: bool = False, odd_unscored: bool = False) -> dict[str, Any]:
    """The table has groups, and its splits as given. The flags say what a study or audit did about faults."""
    table = listing.table
    given = table[table["split"] != ""]

    def sets_of(key: str, rows: pd.DataFrame, differing: str) -> int:
        return int((rows[rows[key] != ""].groupby(key)[differing].nunique() > 1).sum())

    overlaps = {
        "identical_sets": sets_of("digest", table, "path"),
        "near_sets": sets_of("picture", table, "digest"),
        "sets_with_two_labels": sets_of("picture", table, "target"),
        "pictures_across_splits": sets_of("picture", given, "split"),
        "patients_across_splits": sets_of("patient", given, "split"),
        "films_without_patient": int((table["patient"] == "").sum()),
    }
    leaks = _leaks(table)
    findings = {
        "separation": separation_finding(overlaps, overlaps_mended),
        "headers": headers_finding(leaks, rarest_patients(table)),
    }
    if listing.chest_films:
        odd = table["posture"] != ""
        counts, share = (
            table["posture"][odd].value_counts().to_dict(),
            odd.groupby(table["target"]).mean().max(),
        )
        findings["films"] = films_finding(counts, share, odd_unscored)
    return {"overlaps": overlaps, "leaks": leaks, "findings": findings, "rules": DATA_RULES}


def listed_faults(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables that name the films behind the checks."""
    odd = table.loc[table["posture"] != "", ["path", "label", "split", "posture"]]
    return {"duplicates": _duplicate_rows(table), "odd_films": odd}


def _duplicate_rows(table: pd.DataFrame) -> pd.DataFrame:
    repeated = table[table["picture"].duplicated(keep=False)].sort_values(["picture", "path"])
    identical = repeated["digest"].duplicated(keep=False)
    return repeated[["path", "patient", "label", "split"]].assign(
        set=pd.factorize(repeated["picture"])[0] + 1, identical=identical
    )


def _leaks(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Every field that varies, most telling first."""
    table = sample(table, LEAK_FILMS, 0)
    if "width" in table:
        table = table.assign(aspect=table["width"] / table["height"])
    headers = table[[name for name in HEADER_FIELDS if name in table]]
    fields = headers.join(metadata_of(table).drop(columns=NOT_LEAKS, errors="ignore"))
    labels, groups, leaks = table["target"].to_numpy(), table["group"].to_numpy(), []
    patients = Resampling(groups)
    for name in [name for name in fields if fields[name].nunique(dropna=False) > 1]:
        readings = [
            held_out_auc(values, labels, groups, patients.weights) for values in _readings(fields[name])
        ]
        auc = patients.proportion(max(readings, key=lambda each: each[0])[None], patients.rarest(labels))
        leaks.append({"field": SPOKEN.get(name, name.removeprefix(EXTRA)), "auc": auc})
    return sorted(leaks, key=lambda leak: -np.nan_to_num(leak["auc"].value))


def _readings(field: pd.Series) -> list[np.ndarray]:
    """A user's column may hold names, or numbers, dates or serial codes whose order tells."""
    if pd.api.types.is_numeric_dtype(field):
        return [field.to_numpy(float)]
    names = field.fillna("")
    if not str(field.name).startswith(EXTRA):
        return [names.to_numpy(str)]
    if (ordered := as_numbers(names)) is None:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(names, errors="coerce", format="mixed", utc=True)
        ordered = (dates if dates.notna().mean() > 0.5 else names).rank(method="dense")
    return [names.to_numpy(str), ordered.to_numpy(float)]
