"""What the edits did to a candidate, as it stands in the results."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from overread.edits.handling import HANDLING
from overread.edits.regions import REGIONS
from overread.measures.classification import areas, calls
from overread.measures.intervals import Estimate, Resampling
from overread.measures.swap import Pairs, exchanged, margins, share_of_total
from overread.study.grid import Candidate, Run
from overread.study.probe import LUNGS_ONLY, LUNGS_REMOVED, SWAP, UNEDITED, EditLogits, Probe
from overread.study.summary_accuracy import thresholds_of


def summarise_probes(probe: Probe, candidate: Candidate) -> dict[str, Any]:
    stored = [probe.logits(run) for run in candidate.repeats]
    swapped = np.stack([_effects(probe, logits, SWAP, probe.pairs) for logits in stored], axis=1)
    summary = {
        "pairs": len(probe.pairs),
        "couples": len(set(probe.pairs.couple)),
        "capped": probe.capped,
        "outside_share": share_of_total(swapped[0], swapped[1], probe.pairs.couple),
        "by_seed": [
            share_of_total(outside[None], total[None], probe.pairs.couple)
            for outside, total in swapped.swapaxes(0, 1)
        ],
        "detail": None,
    }
    if len(probe.detail):
        regions = {}
        for region in REGIONS:
            part, total = np.stack(
                [_effects(probe, logits, region, probe.detail) for logits in stored], axis=1
            )
            regions[region] = share_of_total(part, total, probe.detail.couple)
        summary["detail"] = {
            "films": 2 * len(probe.detail),
            "couples": len(set(probe.detail.couple)),
            "regions": regions,
        } | _edits(probe, candidate, stored)
    return summary


def swap_rows(probe: Probe, run: Run) -> pd.DataFrame:
    names, pairs = probe.study.films.test["film"].to_numpy(), probe.pairs
    outside, total = _effects(probe, probe.logits(run), SWAP, pairs)
    return pd.DataFrame(
        {"run": run.name, "p": names[pairs.p], "q": names[pairs.q], "outside": outside, "total": total}
    )


def _effects(probe: Probe, logits: EditLogits, edit: str, pairs: Pairs) -> np.ndarray:
    """[2, pairs]: what the exchanged pixels are worth, and what the whole films are."""
    labels = probe.study.films.test["target"].to_numpy()
    s = margins(np.concatenate([logits[UNEDITED][:, : len(pairs)], logits[edit]]), labels, pairs)
    return np.stack([exchanged(*s), s[0] - s[1]])


def _edits(probe: Probe, candidate: Candidate, stored: list[EditLogits]) -> dict[str, Any]:
    study = probe.study
    films = study.films.test.iloc[np.r_[probe.detail.p, probe.detail.q]]
    labels, patients = films["target"].to_numpy(), Resampling(films["group"].to_numpy())
    thresholds = thresholds_of(study, candidate.repeats)

    def edited(name: str) -> np.ndarray:
        return np.stack([np.concatenate(each[name][:, : len(probe.detail)]) for each in stored])

    def auc(logits: np.ndarray) -> Estimate:
        replicates = np.stack([areas(each, labels, patients.weights)[0] for each in logits])
        return patients.proportion(replicates, patients.rarest(labels))

    plain = edited(UNEDITED)

    def change(logits: np.ndarray) -> dict[str, Estimate]:
        moved = np.abs(softmax(logits, axis=2) - softmax(plain, axis=2)).max(axis=2)
        return {
            "calls_changed": patients.rate(calls(logits, thresholds) != calls(plain, thresholds)),
            "probability_change": patients.estimate(patients.mean(moved)).within(0, 1),
            "auc": auc(logits),
        }

    return {
        "auc": auc(plain),
        "lungs_only_auc": auc(edited(LUNGS_ONLY)),
        "lungs_removed_auc": auc(edited(LUNGS_REMOVED)),
        "handling": {name: change(edited(name)) for name in HANDLING},
    }
