"""Are the headers and metadata free of clues to the label?"""

import warnings

import numpy as np
import pandas as pd

from overread.checks.judging import held_back, in_doubt, more_patients, patients_for_either, under
from overread.data.metadata import EXTRA, OF_THE_PATIENT, are_dates, as_dates, as_numbers, metadata_of
from overread.measures.family import widened
from overread.measures.leaks import held_out_auc
from overread.runfolder.results import Finding, Leak, Rule

HEADER_FIELDS = ("width", "height", "aspect", "mode", "format", "jpeg_quality")
SPOKEN = {
    "mode": "colour mode",
    "format": "file format",
    "jpeg_quality": "JPEG quality",
    "aspect": "aspect ratio",
}
MOST_FILMS = 10_000  # that it should be given
LEAKING_AUC = 0.55
HARMLESS_AUC = 0.6
RULE = Rule(
    question="Are the headers free of clues to the label?",
    rule="Each header or metadata field alone predicts the label, on held-out patients. Fails when the "
    f"whole interval of one field's AUC is above {LEAKING_AUC}, and passes when that of every field is "
    f"below {HARMLESS_AUC}.",
)


def measure(table: pd.DataFrame) -> list[Leak]:
    """How well each field that varies predicts the label, most telling first."""
    if "width" in table:
        table = table.assign(aspect=table["width"] / table["height"])
    headers = table[[name for name in HEADER_FIELDS if name in table]]
    fields = headers.join(metadata_of(table).drop(columns=OF_THE_PATIENT, errors="ignore"))
    labels = table["target"].to_numpy()
    groups = table["group"].to_numpy()
    leaks = []
    for name in [name for name in fields if fields[name].nunique(dropna=False) > 1]:
        readings = [held_out_auc(values, labels, groups) for values in _readings(fields[name])]
        auc = max(readings, key=lambda each: each.value)
        leaks.append(Leak(field=SPOKEN.get(name, name.removeprefix(EXTRA)), auc=auc))
    return sorted(leaks, key=lambda leak: -np.nan_to_num(leak.auc.value))


def _readings(field: pd.Series) -> list[np.ndarray]:
    """The ways to read a field. A user's may hold names, or numbers, dates or codes whose order tells."""
    if pd.api.types.is_numeric_dtype(field):
        return [field.to_numpy(float)]
    names = field.fillna("")
    if not str(field.name).startswith(EXTRA):
        return [names.to_numpy(str)]
    ordered = as_numbers(names)
    orders = _orders_of_text(names) if ordered is None else [ordered]
    return [names.to_numpy(str), *(each.to_numpy(float) for each in orders)]


def _orders_of_text(names: pd.Series) -> list[pd.Series]:
    """`as_dates` gets day-first columns right, but reads no month alone, weekday or leading time."""
    with warnings.catch_warnings(action="ignore"):
        loose = pd.to_datetime(names, errors="coerce", format="mixed", utc=True)
    orders = [loose if loose.notna().mean() > 0.5 else names]
    days = as_dates(names)
    if are_dates(days, names):
        orders.append(days)
    return [each.rank(method="dense") for each in orders]


def judge(leaks: list[Leak], patients: int, family: int = 1) -> Finding:
    """Judges the fields, which come most telling first."""
    if not leaks:
        return Finding(status="pass", note="No header or metadata field varies.")
    leaking = [leak for leak in leaks if under(leak.auc, LEAKING_AUC, patients) == "fail"]
    if leaking:
        note = f"The label is predicted by {' and by '.join(leak.field for leak in leaking)}."
        finding = Finding(status="fail", estimate=leaking[0].auc, chance=0.5, note=note)
        stands = any(under(widened(leak.auc, family), LEAKING_AUC, patients) == "fail" for leak in leaking)
        return finding if stands else held_back(finding, family)
    note = f"The most telling field is {leaks[0].field}."
    finding = Finding(status="pass", estimate=leaks[0].auc, chance=0.5, note=note)
    if all(under(leak.auc, HARMLESS_AUC, patients) == "pass" for leak in leaks):
        return finding
    needed = max(patients_for_either(leak.auc, HARMLESS_AUC, LEAKING_AUC, patients) for leak in leaks)
    return in_doubt(finding, "", more_patients(patients, "patients of the rarest class", needed))
