"""Paired comparisons between candidates, and the recommendation that rests on them."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from overread.measures.hypotheses import holm
from overread.measures.intervals import Estimate, Resampling

FEWEST_SEEDS = 3
ALPHA = 0.05
# A smaller difference is not worth choosing by, however sure it is.
MARGINS = {"auc": 0.01, "accuracy": 0.01, "lung_share": 0.02}
SPOKEN = {"auc": "AUC", "accuracy": "accuracy", "lung_share": "lung share"}
Outcome = Literal["better", "no real difference", "too few seeds", "lower one still improving", "undefined"]


@dataclass(frozen=True)
class Comparison:
    """`difference` is higher less lower, so its value is never negative."""

    measure: str
    higher: str
    lower: str
    difference: Estimate
    adjusted_p: float
    outcome: Outcome


def compare(
    replicates: dict[str, dict[str, np.ndarray]],
    improving: set[str],
    patients: Resampling,
    fewest_seeds: int = FEWEST_SEEDS,
) -> list[Comparison]:
    """Every pair of candidates on every measure, with Holm's correction within a measure."""
    comparisons = []
    for measure, margin in MARGINS.items():
        having = {name: measures[measure] for name, measures in replicates.items() if measure in measures}
        pairs = [
            sorted(pair, key=lambda name: -having[name][:, 0].mean()) for pair in combinations(having, 2)
        ]
        differences = [patients.difference(having[higher], having[lower]) for higher, lower in pairs]
        for (higher, lower), difference, p in zip(
            pairs, differences, holm([each.p for each in differences]), strict=True
        ):
            outcome: Outcome = "better"
            if min(len(having[higher]), len(having[lower])) < fewest_seeds:
                outcome = "too few seeds"
            elif np.isnan(p):
                outcome = "undefined"
            elif p >= ALPHA or difference.value < margin:
                outcome = "no real difference"
            elif measure != "lung_share" and lower in improving:
                outcome = "lower one still improving"
            comparisons.append(Comparison(measure, higher, lower, difference, p, outcome))
    return comparisons


def recommend(names: list[str], comparisons: list[Comparison], unfit: set[str]) -> dict[str, Any]:
    """Drop whatever another beats on AUC, then on lung share, and take the first that is left.

    `names` come cheapest first. The `unfit`, which cannot tell the classes apart, are never taken.
    """
    left, reasons = [name for name in names if name not in unfit], []
    if not left:
        return _advice(
            "none fit", None, [], ["No candidate tells the classes apart well enough to recommend."]
        )
    reasons += [f"{name} does not tell the classes apart well enough." for name in names if name in unfit]
    # Not ranked lower while it improves, a candidate that trails on AUC still cannot oust the one it trails.
    trails = {
        (each.lower, each.higher)
        for each in comparisons
        if each.measure == "auc" and each.outcome == "lower one still improving"
    }
    for measure in ("auc", "lung_share"):
        between = [
            each for each in comparisons if each.measure == measure and {each.higher, each.lower} <= set(left)
        ]
        reasons += [
            _sentence(each) for each in between if each.outcome in ("better", "lower one still improving")
        ]
        beaten = {
            each.lower
            for each in between
            if each.outcome == "better" and (each.higher, each.lower) not in trails
        }
        left = [name for name in left if name not in beaten]

    if len(left) == 1:
        return _advice("recommended" if len(names) > 1 else "only candidate", left[0], left, reasons)
    open_pairs = [
        each for each in comparisons if each.measure != "accuracy" and {each.higher, each.lower} <= set(left)
    ]
    outcomes, listed = {each.outcome for each in open_pairs}, ", ".join(left[:-1]) + f" and {left[-1]}"
    if outcomes == {"no real difference"}:
        widest: dict[str, float] = {}
        for each in open_pairs:
            widest[each.measure] = max(widest.get(each.measure, 0), each.difference.high)
        measures = " or ".join(SPOKEN[measure] for measure in widest)
        gaps = " or ".join(f"{gap:.3f} in {SPOKEN[measure]}" for measure, gap in widest.items())
        reasons.append(f"No real difference in {measures} shows between {listed}.")
        reasons.append(f"A gap of up to {gaps} could be hidden by chance.")
        return _advice(
            "no real difference" if len(left) == len(names) else "recommended", left[0], left, reasons
        )
    if "too few seeds" in outcomes:
        reasons.append(
            f"With fewer than {FEWEST_SEEDS} seeds, a difference cannot be told from luck. Raise --seeds."
        )
    if "undefined" in outcomes:
        reasons.append("A measure is undefined for some candidates, so they cannot be compared.")
    choice = next(name for name in left if not any((name, other) in trails for other in left))
    reasons.append(f"The study cannot settle between {listed}.")
    return _advice("inconclusive", choice, left, reasons)


def _advice(verdict: str, candidate: str | None, contenders: list[str], reasons: list[str]) -> dict[str, Any]:
    return {"verdict": verdict, "candidate": candidate, "contenders": contenders, "reasons": reasons}


def _sentence(comparison: Comparison) -> str:
    gap = comparison.difference
    sentence = (
        f"{comparison.higher} has a higher {SPOKEN[comparison.measure]} than {comparison.lower}, "
        f"by {gap.value:.3f} ({gap.low:.3f} to {gap.high:.3f})"
    )
    if comparison.outcome == "better":
        return f"{sentence}."
    return f"{sentence}, but {comparison.lower} was still improving, so it is not ranked lower."
