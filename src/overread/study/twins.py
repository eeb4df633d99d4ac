"""The twin jobs: how far the maps, and the layers, of retrained twins differ."""

from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from overread.data.splits import sample
from overread.measures.agreement import likeness
from overread.measures.separability import published_separability, separability
from overread.measures.svcca import mean_correlation, principal_directions
from overread.study.context import Study
from overread.study.films import identity
from overread.study.grid import Run
from overread.study.maps import films_of, maps_key, partners, read_maps
from overread.study.spec import Method
from overread.study.store import job_key
from overread.study.train import validation_of


def pairs_of(runs: list[Run]) -> list[tuple[int, int]]:
    return list(combinations(range(len(runs)), 2))


def twin_films(study: Study, method: Method) -> pd.DataFrame:
    return sample(films_of(study, method), study.spec.explain.twin_films, study.spec.data.seed)


def compare_twins(study: Study, first: Run, second: Run, method: Method) -> dict[str, Any]:
    """Values per film, from both twins' maps of the true class."""
    films, permutations = twin_films(study, method), study.spec.explain.permutations
    groups, classes = films["group"].to_numpy(), films["target"].to_numpy()

    def job() -> dict[str, Any]:
        a, b = (read_maps(study, run, method, films, "true", signed=True) for run in (first, second))
        told_apart = separability(a, b, groups, classes=classes, permutations=permutations)
        result = {
            "correct": told_apart.correct,
            "null": told_apart.null,
            "published": published_separability(a, b, classes),
        }
        a, b = (read_maps(study, run, method, films, "true") for run in (first, second))
        return result | likeness(a, b, partners(films))

    maps = [maps_key(study, run, method) for run in (first, second)]
    key = job_key(
        "twins", maps=maps, films=identity(films), groups=groups.tolist(), permutations=permutations
    )
    return study.store.ensure_json(key, job)


def svcca_curves(study: Study, runs: list[Run]) -> dict[str, list[float]]:
    """By layer, the mean over pairs of twins at each epoch that all of them reached."""

    def job() -> dict[str, list[float]]:
        stored = [load_file(validation_of(study, run)) for run in runs]
        curves = defaultdict(list)
        for name in sorted(set.intersection(*map(set, stored)) - {"logits"}):
            directions = [principal_directions(each[name]) for each in stored]
            correlations = [mean_correlation(directions[i], directions[j]) for i, j in pairs_of(runs)]
            curves[name.split("/")[-1]].append(float(np.mean(correlations)))
        return curves

    return study.store.ensure_json(job_key("svcca", models=[study.training_keys[run] for run in runs]), job)
