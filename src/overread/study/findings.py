"""Findings: one figure each, judged by a stated rule."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from overread.measures.intervals import UNDEFINED, Estimate
from overread.study.spec import METHOD_NAMES

USEFUL_AUC = 0.7
USEFUL_LIFT = 1.1
USEFUL_AGREEMENT = 0.5
LEAKING_AUC, HARMLESS_AUC = 0.55, 0.6
FEWEST_FILMS = 20
Status = Literal["pass", "fail", "inconclusive", "not run"]

RULES = {
    "discrimination": {
        "question": "Does it tell the classes apart?",
        "figure": "ROC-AUC",
        "rule": f"Passes when the whole interval of the AUC is above {USEFUL_AUC}, and fails when it is "
        "all below. A model that was still improving does not fail.",
    },
    "lung_focus": {
        "question": "Do its maps fall on the lungs more than chance?",
        "figure": "Grad-CAM lift",
        "rule": f"Passes when the whole interval of the lift is above {USEFUL_LIFT} and a film's own map "
        "covers its lungs better than another film's map does. Fails when the whole interval is below "
        f"{USEFUL_LIFT}.",
    },
    "consistency": {
        "question": "Would a retrained twin give the same reasons?",
        "figure": "Agreement beyond chance",
        "rule": "The rank correlation of twins' maps, rescaled so that maps of different films give 0 and "
        f"identical maps give 1. A method passes when its whole interval is above {USEFUL_AGREEMENT}, and "
        "fails when it is all below. The finding is that of the worst method and variation, among those "
        f"with {FEWEST_FILMS} films or more. It needs three twins.",
    },
}
DATA_RULES = {
    "separation": {
        "question": "Are the splits free of shared patients and pictures?",
        "rule": "Fails when a patient, or a picture or its near duplicate, is in two of the given splits. A "
        "study leaves such films out of the earlier split, and so passes. Inconclusive when films name no "
        "patient.",
    },
    "headers": {
        "question": "Is the label safe from being guessed without the pixels?",
        "rule": "Each header or metadata field alone predicts the label, on held-out "
        "patients. Fails when the "
        f"whole interval of one field's AUC is above {LEAKING_AUC}, and passes when that of every field is "
        f"below {HARMLESS_AUC}.",
    },
}


@dataclass(frozen=True)
class Finding:
    status: Status
    estimate: Estimate = field(default=UNDEFINED)
    chance: float = math.nan
    note: str = ""


def findings_of(candidate: dict[str, Any], test_films: int) -> dict[str, Finding]:
    return {
        "discrimination": _discrimination(candidate, test_films),
        "lung_focus": _lung_focus(candidate["focus"].get("grad_cam")),
        "consistency": _consistency(candidate["consistency"]),
    }


def separation_finding(overlaps: dict[str, int], mended: bool) -> Finding:
    patients, pictures = overlaps["patients_across_splits"], overlaps["pictures_across_splits"]
    note = (
        f"{patients:,} patients and {pictures:,} pictures are in two of the given splits."
        if patients + pictures
        else ""
    )
    if note and not mended:
        return Finding("fail", note=note)
    note += " Their films were left out of the earlier split." * bool(note)
    if unnamed := overlaps["films_without_patient"]:
        return Finding("inconclusive", note=f"{note} {unnamed:,} images name no patient.".strip())
    return Finding("pass", note=note)


def headers_finding(leaks: list[dict[str, Any]], films: int) -> Finding:
    """`leaks` come most telling first."""
    if not leaks:
        return Finding("not run", note="No header or metadata field varies.")
    leaking = [leak for leak in leaks if _against(leak["auc"], LEAKING_AUC, films) == "pass"]
    if leaking:
        fields = " and by ".join(leak["field"] for leak in leaking)
        return Finding("fail", leaking[0]["auc"], 0.5, f"The label is predicted by {fields}.")
    harmless = all(_against(leak["auc"], HARMLESS_AUC, films) == "fail" for leak in leaks)
    return Finding(
        "pass" if harmless else "inconclusive",
        leaks[0]["auc"],
        0.5,
        f"The most telling field is {leaks[0]['field']}.",
    )


def _against(estimate: Estimate, bar: float, films: float) -> Status:
    if films < FEWEST_FILMS:
        return "inconclusive"
    return "pass" if estimate.low > bar else "fail" if estimate.high < bar else "inconclusive"


def _discrimination(candidate: dict[str, Any], films: int) -> Finding:
    status = _against(candidate["auc"], USEFUL_AUC, films)
    if status == "fail" and candidate["still_improving"]:
        return Finding("inconclusive", candidate["auc"], 0.5, "It was still improving.")
    backwards = "It ranks the classes backwards. Check their order." * (candidate["auc"].high < 0.5)
    return Finding(status, candidate["auc"], 0.5, backwards)


def _lung_focus(focus: dict[str, Any] | None) -> Finding:
    if focus is None:
        return Finding("not run", note="It needs lung masks and Grad-CAM.")
    status = _against(focus["lift"], USEFUL_LIFT, focus["scored"] / len(focus["lift"].per_seed))
    if status == "pass" and not focus["share_over_other_film"].low > 0:
        return Finding("inconclusive", focus["lift"], 1, "Another film's map covers the lungs about as well.")
    return Finding(status, focus["lift"], 1)


def _consistency(rows: list[dict[str, Any]]) -> Finding:
    if not rows:
        return Finding("not run", note="It needs maps from two or more twins.")
    findings = []
    for row in [row for row in rows if row["films"] >= FEWEST_FILMS] or rows:
        estimate = row["agreement_beyond_chance"]
        status = _against(estimate, USEFUL_AGREEMENT, row["films"]) if row["twins"] > 2 else "inconclusive"
        findings.append(Finding(status, estimate, 0, f"By {METHOD_NAMES[row['method']]}."))
    return min(
        findings, key=lambda each: (("fail", "inconclusive", "pass").index(each.status), each.estimate.value)
    )
