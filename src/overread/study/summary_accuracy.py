"""A candidate's accuracy on the test films, as it stands in the results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from safetensors import safe_open
from scipy.special import expit

from overread.data.metadata import EXTRA, shareable
from overread.data.splits import FEWEST_PER_CLASS
from overread.measures import classification
from overread.measures.classification import log_odds
from overread.measures.intervals import UNDEFINED, Estimate, Resampling
from overread.study.context import Study
from overread.study.evaluate import logits_of
from overread.study.grid import Candidate, Run
from overread.study.train import validation_of

SUBGROUPS_SHOWN = 12  # of one field, commonest first


def thresholds_of(study: Study, runs: Sequence[Run]) -> np.ndarray | None:
    """For each run, the log-odds from which a film is called positive, chosen on validation films alone.

    There are none past two classes, or without validation films.
    """
    if len(study.films.classes) > 2 or study.films.validation.empty:
        return None
    positive, thresholds = study.films.validation["target"].to_numpy() == 1, []
    for run in runs:
        with safe_open(validation_of(study, run), "np") as file:
            scores = log_odds(file.get_tensor("logits"), 1)
        thresholds.append(classification.youden_threshold(scores, positive))
    return np.array(thresholds)


def summarise_accuracy(
    study: Study, candidate: Candidate, patients: Resampling
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The summary, and the replicates that candidates are compared by."""
    labels, classes = study.films.test["target"].to_numpy(), study.films.classes
    logits = np.stack([logits_of(study, run) for run in candidate.repeats])
    right = logits.argmax(axis=2) == labels
    roc_auc, pr_auc = np.stack(
        [classification.areas(each, labels, patients.weights) for each in logits], axis=1
    )
    errors = np.stack([classification.calibration_error(each, labels, patients.weights) for each in logits])
    counts = np.bincount(labels)

    def rate(hits: np.ndarray, among: np.ndarray) -> Estimate:
        return patients.proportion(patients.mean(hits, among), among.sum(axis=-1).mean())

    summary: dict[str, Any] = {
        "accuracy": rate(right, np.ones_like(labels, bool)),
        "auc": patients.proportion(roc_auc, counts.min()),
        "pr_auc": patients.proportion(pr_auc, counts.min()),
        "recall": {name: rate(right, labels == target) for target, name in enumerate(classes)},
        "calibration_error": patients.proportion(errors, len(labels)),
        "confusion": [classification.confusion(each, labels).tolist() for each in logits],
        "reliability": classification.reliability(np.concatenate(logits), np.tile(labels, len(logits))),
        "roc": None,
        "operating_point": None,
    }
    if len(classes) == 2:
        positive, scores = labels == 1, np.stack([log_odds(each, 1) for each in logits])
        summary["roc"] = [classification.roc_points(each, positive) for each in scores]
    if (thresholds := thresholds_of(study, candidate.repeats)) is not None:
        called = scores >= thresholds[:, None]
        summary["operating_point"] = {
            "thresholds": expit(thresholds).tolist(),
            "sensitivity": rate(called, positive),
            "specificity": rate(~called, ~positive),
            "ppv": rate(np.broadcast_to(positive, called.shape), called),
            "npv": rate(np.broadcast_to(~positive, called.shape), ~called),
        }
    return summary, {"auc": roc_auc, "accuracy": patients.mean(right)}


def summarise_subgroups(study: Study, candidate: Candidate, patients: Resampling) -> list[dict[str, Any]]:
    """AUC within each value of the metadata. A group with too few films of a class has none."""
    test, rows = study.films.test, []
    labels, logits = test["target"].to_numpy(), [logits_of(study, run) for run in candidate.repeats]
    for name, values in shareable(study.films.listing.table).loc[test.index].items():
        known = sorted(values[values != ""].value_counts().index[:SUBGROUPS_SHOWN])
        for value in known if len(known) > 1 else ():
            among = (values == value).to_numpy()
            counts = np.bincount(labels[among], minlength=len(study.films.classes))
            auc = UNDEFINED
            if counts.min() >= FEWEST_PER_CLASS:
                replicates = [
                    classification.areas(each[among], labels[among], patients.weights[:, among])[0]
                    for each in logits
                ]
                auc = patients.proportion(np.stack(replicates), counts.min())
            rows.append(
                {
                    "field": str(name).removeprefix(EXTRA),
                    "value": value,
                    "per_class": counts.tolist(),
                    "auc": auc,
                }
            )
    return rows
