"""Paired comparisons between candidates."""

from itertools import combinations

import numpy as np

from overread.measures.hypotheses import holm
from overread.measures.intervals import Resampling
from overread.runfolder.results import Comparison, Outcome

FEWEST_SEEDS = 3
ALPHA = 0.05
# A smaller difference is not worth choosing by, however sure it is.
MARGINS = {"auc": 0.01, "accuracy": 0.01, "lung_share": 0.02}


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
                outcome = "no real difference" if difference.high < margin else "not settled"
            elif measure != "lung_share" and lower in improving:
                outcome = "lower one still improving"
            comparisons.append(
                Comparison(
                    measure=measure,
                    higher=higher,
                    lower=lower,
                    difference=difference,
                    adjusted_p=p,
                    outcome=outcome,
                )
            )
    return comparisons
