"""Checks on the data alone: duplicates, patients in two splits, and headers that give the label away."""

from typing import Any

import numpy as np
import pandas as pd

from overread.data.metadata import EXTRA, shareable
from overread.data.splits import sample
from overread.measures.intervals import Resampling
from overread.measures.leaks import held_out_auc
from overread.study.findings import DATA_RULES, headers_finding, separation_finding

HEADER_FIELDS = ("width", "height", "aspect", "mode", "format", "jpeg_quality")
SPOKEN = {
    "mode": "colour mode",
    "format": "file format",
    "jpeg_quality": "JPEG quality",
    "aspect": "aspect ratio",
}
NOT_LEAKS = ["sex", "age"]  # disease does depend on these
LEAK_FILMS = 10_000


def check_data(table: pd.DataFrame, mended: bool) -> dict[str, Any]:
    """`table` has groups, and its splits as given. `mended` says that overlaps were left out of training."""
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
        "separation": separation_finding(overlaps, mended),
        "headers": headers_finding(leaks, len(table)),
    }
    return {"overlaps": overlaps, "leaks": leaks, "findings": findings, "rules": DATA_RULES}


def duplicate_rows(table: pd.DataFrame) -> pd.DataFrame:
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
    fields = headers.join(shareable(table).drop(columns=NOT_LEAKS, errors="ignore"))
    labels, groups, leaks = table["target"].to_numpy(), table["group"].to_numpy(), []
    patients = Resampling(groups)
    for name in [name for name in fields if fields[name].nunique(dropna=False) > 1]:
        numeric = pd.api.types.is_numeric_dtype(fields[name])
        values = fields[name].to_numpy(float) if numeric else fields[name].fillna("").to_numpy(str)
        auc = patients.proportion(
            held_out_auc(values, labels, groups, patients.weights)[None], np.bincount(labels).min()
        )
        leaks.append({"field": SPOKEN.get(name, name.removeprefix(EXTRA)), "auc": auc})
    return sorted(leaks, key=lambda leak: -np.nan_to_num(leak["auc"].value))
