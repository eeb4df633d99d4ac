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
from overread.measures.intervals import UNDEFINED, Proportion, Resampling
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
) -> tuple[dict[str, Any], dict[str, Proportion]]:
    """The summary, and the measures that candidates and test sets are compared by.

    Those are auc, accuracy, and each class's recall under the rule by which calls are made.
    """
    labels, classes = study.films.test["target"].to_numpy(), study.films.classes
    logits = np.stack([logits_of(study, run) for run in candidate.repeats])
    thresholds = thresholds_of(study, candidate.repeats)
    likeliest, called = logits.argmax(axis=2), classification.calls(logits, thresholds)
    roc_auc, pr_auc = np.stack(
        [classification.areas(each, labels, patients.weights) for each in logits], axis=1
    )
    errors = np.stack([classification.calibration_error(each, labels, patients.weights) for each in logits])
    measures = {
        "auc": Proportion(roc_auc, patients.rarest(labels)),
        "accuracy": Proportion(patients.mean(likeliest == labels), patients.effective()),
    }
    names = ("specificity", "sensitivity") if len(classes) == 2 else [f"recall of {name}" for name in classes]
    for target, name in enumerate(names):
        among = labels == target
        measures[name] = Proportion(patients.mean(called == labels, among), patients.effective(among))

    def confusions(calls: np.ndarray) -> list[list[list[int]]]:
        return [classification.confusion(each, labels, len(classes)).tolist() for each in calls]

    summary: dict[str, Any] = {
        "accuracy": measures["accuracy"].estimate(),
        "auc": measures["auc"].estimate(),
        "pr_auc": patients.proportion(pr_auc, patients.rarest(labels)),
        "recall": {
            name: patients.rate(likeliest == labels, labels == target) for target, name in enumerate(classes)
        },
        "calibration_error": patients.estimate(errors).within(0, 1),
        "confusion": confusions(likeliest),
        "reliability": classification.reliability(np.concatenate(logits), np.tile(labels, len(logits))),
        "roc": None,
        "operating_point": None,
    }
    if len(classes) == 2:
        summary["roc"] = [classification.roc_points(log_odds(each, 1), labels == 1) for each in logits]
    if thresholds is not None:
        summary["operating_point"] = {
            "thresholds": expit(thresholds).tolist(),
            "sensitivity": measures["sensitivity"].estimate(),
            "specificity": measures["specificity"].estimate(),
            "ppv": patients.rate(called == labels, called == 1),
            "npv": patients.rate(called == labels, called == 0),
            "confusion": confusions(called),
        }
    return summary, measures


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
                auc = patients.proportion(np.stack(replicates), patients.rarest(labels, among))
            rows.append(
                {
                    "field": str(name).removeprefix(EXTRA),
                    "value": value,
                    "per_class": counts.tolist(),
                    "auc": auc,
                }
            )
    return rows
