"""Lung focus as it stands in the results."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from overread.measures.hypotheses import welch
from overread.measures.intervals import Resampling
from overread.study.abilities import with_grad_cam
from overread.study.context import Study
from overread.study.focus import MEASURES, RANGES, focus_of
from overread.study.grid import Candidate
from overread.study.lung_masks import LungMasks
from overread.study.maps import films_of
from overread.study.spec import Method


def summarise_focus(
    study: Study, lungs: LungMasks, chance: pd.DataFrame, candidate: Candidate, method: Method
) -> tuple[dict[str, Any], np.ndarray]:
    """The summary, and the replicates of the lung share. Baselines are on the films that were scored."""
    films = films_of(study, method)
    patients, labels = Resampling(films["group"].to_numpy()), films["target"].to_numpy()
    tables = [focus_of(study, lungs, run, method).join(chance) for run in candidate.repeats]

    def column(name: str) -> np.ndarray:
        return np.stack([table[name].to_numpy() for table in tables])

    scored = np.isfinite(column("lung_share"))

    def means(among: np.ndarray) -> dict[str, Any]:
        summary: dict[str, Any] = {
            name: patients.estimate(patients.mean(column(name), among)).within(*RANGES[name])
            for name in MEASURES
        }
        for baseline in ("flat", "blob", "other_film"):
            summary[baseline] = {
                name: patients.mean(column(f"{baseline}_{name}"), among)[:, 0].mean() for name in MEASURES
            }
        gain = column("lung_share") - column("other_film_lung_share")
        summary["share_over_other_film"] = patients.estimate(patients.mean(gain, among))
        summary["median_iolar"] = np.median(column("iolar")[among]) if among.any() else np.nan
        return summary

    summary = means(scored) | {
        "by_class": {
            name: means(scored & (labels == target)) for target, name in enumerate(study.films.classes)
        },
        "maps": scored.size,
        "scored": int(scored.sum()),
        "patients": min(films["group"][each].nunique() for each in scored),
        "empty_maps": int(column("empty").sum()),
        "infinite_iolar": int(np.isinf(column("iolar")).sum()),
    }
    return summary, patients.mean(column("lung_share"))


def welch_table(study: Study, lungs: LungMasks) -> list[dict[str, Any]]:
    """The first paper's test, run as it ran it: one model per depth, and films as independent samples."""
    firsts = with_grad_cam(study)
    iolars = {
        each.name: focus_of(study, lungs, each.repeats[0], "grad_cam")["iolar"].to_numpy() for each in firsts
    }
    labels = study.films.test["target"].to_numpy()
    return [
        {"first": a.name, "second": b.name, "class": name}
        | welch(iolars[a.name][labels == target], iolars[b.name][labels == target])
        for a, b in combinations(firsts, 2)
        if a.arch == b.arch
        for target, name in enumerate(study.films.classes)
    ]
