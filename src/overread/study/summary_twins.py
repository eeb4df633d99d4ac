"""Retraining consistency as it stands in the results."""

import math
from typing import Any

import numpy as np
from scipy.stats import pearsonr

from overread.measures.agreement import LIKENESS, RANGES
from overread.measures.intervals import UNDEFINED, Estimate, Resampling, jackknife_twins, ratio
from overread.measures.separability import permutation_p, separability_of
from overread.progress import track
from overread.study.abilities import methods_of
from overread.study.context import Study
from overread.study.grid import Candidate, Run
from overread.study.spec import Method
from overread.study.twins import compare_twins, pairs_of, svcca_curves, twin_films


def summarise_twins(study: Study, candidate: Candidate) -> dict[str, Any]:
    twins = {variation: runs for variation, runs in candidate.twins.items() if len(runs) > 1}
    rows = [
        {"variation": variation, "method": method} | _consistency(study, runs, method)
        for variation, runs in twins.items()
        for method in methods_of(study, runs[0])
    ]
    curves = {
        variation: svcca_curves(study, runs) for variation, runs in twins.items() if runs[0].recipe.svcca
    }
    return {
        "consistency": rows,
        "svcca": {variation: layers for variation, layers in curves.items() if layers},
    }


def _consistency(study: Study, runs: list[Run], method: Method) -> dict[str, Any]:
    films, pairs = twin_films(study, method), pairs_of(runs)
    compared = [compare_twins(study, runs[i], runs[j], method) for i, j in track(pairs, "Comparing twins")]
    patients = Resampling(films["group"].to_numpy())

    def stacked(name: str) -> np.ndarray:
        return np.array([each[name] for each in compared])

    def over_twins(replicates: np.ndarray) -> Estimate:
        return patients.estimate(jackknife_twins(replicates, pairs))

    accuracy, null = patients.mean(stacked("correct")), stacked("null")
    separabilities = separability_of(accuracy[:, 0])
    summary: dict[str, Any] = {
        "twins": len(runs),
        "films": int(np.isfinite(stacked("rank_correlation")).sum(axis=1).min()),
        "films_drawn": len(films),
        "patients": min(
            films["group"][scored].nunique() for scored in np.isfinite(stacked("rank_correlation"))
        ),
        "consistency": 1 - separabilities.mean(),
        "null_consistency": 1 - separability_of(null).mean(),
        "published_consistency": 1 - stacked("published").mean(),
        "pairs": [
            {
                "first": runs[i].name,
                "second": runs[j].name,
                "films": int(np.isfinite(compared[index]["correct"]).sum()),
                "accuracy": accuracy[index, 0],
                "separability": separabilities[index],
                "p": permutation_p(accuracy[index, 0], null[index]),
            }
            for index, (i, j) in enumerate(pairs)
        ],
    }
    for name in LIKENESS:
        summary[name] = over_twins(patients.mean(stacked(name))).within(*RANGES[name])
        summary[f"other_film_{name}"] = patients.mean(stacked(f"other_film_{name}"))[:, 0].mean()
    same, other = (
        patients.mean(stacked("rank_correlation")),
        patients.mean(stacked("other_film_rank_correlation")),
    )
    summary["agreement_beyond_chance"] = over_twins(ratio(same - other, 1 - other)).within(-math.inf, 1)
    return summary


def quality_against_consistency(candidates: list[dict[str, Any]]) -> dict[str, Any]:
    """Pearson's r over every candidate and method that has both a consistency and the quality measure."""
    summary = {}
    for measure in ("infidelity", "sensitivity", "explanation_accuracy"):
        points = []
        for candidate in candidates:
            for method, quality in candidate["quality"].items():
                scores = [row["consistency"] for row in candidate["consistency"] if row["method"] == method]
                if (
                    scores
                    and measure in quality
                    and math.isfinite(np.mean(scores) + quality[measure]["mean"])
                ):
                    point = {"quality": quality[measure]["mean"], "consistency": np.mean(scores)}
                    points.append({"candidate": candidate["name"], "method": method} | point)
        x, y = ([point[axis] for point in points] for axis in ("quality", "consistency"))
        r = UNDEFINED
        if len(points) > 3 and np.ptp(x) > 0 and np.ptp(y) > 0:
            test = pearsonr(x, y)
            low, high = test.confidence_interval()
            r = Estimate(test.statistic, low, high, (), test.pvalue)
        summary[measure] = {"points": points, "correlation": r}
    return summary
