"""Findings: one figure each, judged by a stated rule."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from overread.measures.intervals import Estimate
from overread.study.spec import METHOD_NAMES

USEFUL_AUC = 0.7
USEFUL_LIFT = 1.1
USEFUL_AGREEMENT = 0.5
FEWEST_FILMS = 20
Status = Literal["pass", "fail", "inconclusive", "not run"]
UNDEFINED = Estimate(math.nan, math.nan, math.nan, ())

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


def _against(estimate: Estimate, bar: float, films: float) -> Status:
    if films < FEWEST_FILMS:
        return "inconclusive"
    return "pass" if estimate.low > bar else "fail" if estimate.high < bar else "inconclusive"


def _discrimination(candidate: dict[str, Any], films: int) -> Finding:
    status = _against(candidate["auc"], USEFUL_AUC, films)
    if status == "fail" and candidate["still_improving"]:
        return Finding("inconclusive", candidate["auc"], 0.5, "It was still improving.")
    return Finding(status, candidate["auc"], 0.5)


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
