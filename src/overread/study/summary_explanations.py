"""The methods' completeness, quality and agreement, as they stand in the results."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from overread.data.splits import sample
from overread.measures.agreement import RANGES, likeness
from overread.measures.intervals import Resampling, ratio
from overread.study.abilities import methods_of
from overread.study.attribute import attribute
from overread.study.context import Study
from overread.study.explainers import SIGNED
from overread.study.films import identity
from overread.study.grid import Candidate, Run
from overread.study.maps import maps_key, partners, read_maps
from overread.study.quality import judged_runs, quality_of
from overread.study.spec import Method
from overread.study.store import job_key, read_json


def summarise_quality(study: Study, candidate: Candidate, method: Method) -> dict[str, Any]:
    """Plain means with their counts, as the samples are often too small for an interval to mean much."""
    summary: dict[str, Any] = {}
    if method in SIGNED:
        rows = [read_json(attribute(study, run, method) / "rows.json") for run in candidate.repeats]
        errors = np.abs(
            np.concatenate([ratio(np.array(each["residual"]), np.array(each["change"])) for each in rows])
        )
        errors = errors[np.isfinite(errors)]
        summary["relative_residual"] = (
            {"median": np.median(errors), "largest": errors.max()} if len(errors) else None
        )
    judged = [quality_of(study, run, method) for run in judged_runs(study, candidate)]
    for name in judged[0] if judged else ():
        values = np.concatenate([each[name] for each in judged])
        finite = np.isfinite(values)
        summary[name] = {"mean": ratio(values[finite].sum(), finite.sum()), "maps": int(finite.sum())}
    return summary


def summarise_agreement(study: Study, candidate: Candidate) -> list[dict[str, Any]]:
    if study.explained.empty:
        return []
    films = sample(study.explained, study.spec.explain.twin_films, study.spec.data.seed)
    patients, rows = Resampling(films["group"].to_numpy()), []
    for first, second in combinations(methods_of(study, candidate.repeats[0]), 2):
        per_run = [_agreement(study, run, films, first, second) for run in candidate.repeats]
        means = {name: patients.mean(np.array([each[name] for each in per_run])) for name in per_run[0]}
        estimates = {
            name: patients.estimate(replicates).within(*RANGES[name.removeprefix("other_film_")])
            for name, replicates in means.items()
        }
        rows.append({"first": first, "second": second} | estimates)
    return rows


def _agreement(
    study: Study, run: Run, films: pd.DataFrame, first: Method, second: Method
) -> dict[str, list[float]]:
    partner = partners(films)
    key = job_key(
        "agreement",
        maps=[maps_key(study, run, first), maps_key(study, run, second)],
        films=identity(films),
        partner=partner.tolist(),
    )
    return study.store.ensure_json(
        key,
        lambda: likeness(read_maps(study, run, first, films), read_maps(study, run, second, films), partner),
    )
