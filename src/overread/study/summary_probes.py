"""What the edits did to a candidate, as it stands in the results."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from overread.edits.handling import HANDLING
from overread.edits.regions import REGIONS
from overread.measures.classification import areas
from overread.measures.intervals import Estimate, Resampling
from overread.measures.swap import Pairs, exchanged, margins, share_of_total
from overread.study.evaluate import logits_of
from overread.study.grid import Candidate, Run
from overread.study.probe import LUNGS_ONLY, LUNGS_REMOVED, SWAP, Probe
from overread.study.summary_accuracy import threshold_of


def summarise_probes(probe: Probe, candidate: Candidate) -> dict[str, Any]:
    def share(edit: str, pairs: Pairs, runs: list[Run] = candidate.repeats) -> Estimate:
        part, total = np.stack([_effects(probe, run, edit, pairs) for run in runs], axis=1)
        return share_of_total(part, total, pairs.couple)

    summary = {
        "pairs": len(probe.pairs),
        "outside_share": share(SWAP, probe.pairs),
        "by_seed": [share(SWAP, probe.pairs, [run]) for run in candidate.repeats],
        "detail": None,
    }
    if len(probe.detail):
        regions = {region: share(region, probe.detail) for region in REGIONS}
        summary["detail"] = {"films": 2 * len(probe.detail), "regions": regions} | _edits(probe, candidate)
    return summary


def swap_rows(probe: Probe, run: Run) -> pd.DataFrame:
    names, pairs = probe.study.films.test["film"].to_numpy(), probe.pairs
    outside, total = _effects(probe, run, SWAP, pairs)
    return pd.DataFrame(
        {"run": run.name, "p": names[pairs.p], "q": names[pairs.q], "outside": outside, "total": total}
    )


def _effects(probe: Probe, run: Run, edit: str, pairs: Pairs) -> np.ndarray:
    """[2, pairs]: what the exchanged pixels are worth, and what the whole films are."""
    labels, plain = probe.study.films.test["target"].to_numpy(), logits_of(probe.study, run)
    s = margins(np.stack([plain[pairs.p], plain[pairs.q], *probe.logits(run)[edit]]), labels, pairs)
    return np.stack([exchanged(*s), s[0] - s[1]])


def _edits(probe: Probe, candidate: Candidate) -> dict[str, Any]:
    study, runs, rows = probe.study, candidate.repeats, np.r_[probe.detail.p, probe.detail.q]
    films = study.films.test.iloc[rows]
    labels, patients = films["target"].to_numpy(), Resampling(films["group"].to_numpy())
    plain, stored = np.stack([logits_of(study, run)[rows] for run in runs]), list(map(probe.logits, runs))

    def edited(name: str) -> np.ndarray:
        return np.stack([np.concatenate(each[name]) for each in stored])

    def auc(logits: np.ndarray) -> Estimate:
        replicates = np.stack([areas(each, labels, patients.weights)[0] for each in logits])
        return patients.proportion(replicates, len(probe.detail))

    def calls(logits: np.ndarray) -> np.ndarray:
        if logits.shape[2] > 2 or study.films.validation.empty:
            return logits.argmax(axis=2)
        return logits[..., 1] - logits[..., 0] >= np.array([[threshold_of(study, run)] for run in runs])

    def change(logits: np.ndarray) -> dict[str, Estimate]:
        moved = np.abs(softmax(logits, axis=2) - softmax(plain, axis=2)).max(axis=2)
        return {
            "calls_changed": patients.proportion(patients.mean(calls(logits) != calls(plain)), len(films)),
            "probability_change": patients.proportion(patients.mean(moved), len(films)),
            "auc": auc(logits),
        }

    return {
        "auc": auc(plain),
        "lungs_only_auc": auc(edited(LUNGS_ONLY)),
        "lungs_removed_auc": auc(edited(LUNGS_REMOVED)),
        "handling": {name: change(edited(name)) for name in HANDLING},
    }
