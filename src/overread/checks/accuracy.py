"""Does it tell the classes apart?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from overread.checks.check import Check
from overread.checks.judging import Grounds, in_doubt, more_patients, over, sentences
from overread.data.metadata import EXTRA
from overread.data.splits import FEWEST_PER_CLASS
from overread.evidence.classifier import Candidate, Classifier
from overread.evidence.exam import Exam
from overread.measures import classification
from overread.measures.classification import areas, calls, log_odds
from overread.measures.intervals import FEWEST_PATIENTS, UNDEFINED, Proportion
from overread.runfolder.jobs import Task
from overread.runfolder.results import CandidateResults, Finding, Rule
from overread.runfolder.summaries import Accuracy, Confusions, OperatingPoint, Subgroup

USEFUL_AUC = 0.7
SUBGROUPS_SHOWN = 12  # of one field, commonest first
RULE = Rule(
    question="Does it tell the classes apart?",
    figure="ROC-AUC",
    decides="always",
    rule=f"Passes when the whole interval of every seed's AUC is above {USEFUL_AUC}, and fails when "
    f"that of most seeds is all below. A pass needs {FEWEST_PATIENTS} patients of each class, whom the "
    "model cannot have seen. A model that was still improving does not fail.",
)


def tasks(exam: Exam, candidate: Candidate) -> Iterator[Task]:
    for model in candidate.models:
        yield from filter(None, exam.sitting(model).tasks)


def proportions(exam: Exam, candidate: Candidate) -> dict[str, Proportion]:
    """What candidates and test sets are compared by: auc, accuracy, and each class's recall of its calls."""
    labels, classes, patients = exam.films.labels, exam.films.classes, exam.patients
    logits = np.stack([exam.logits(model) for model in candidate.repeats])
    right = calls(logits, exam.thresholds(candidate.repeats)) == labels
    roc_auc = np.stack([areas(each, labels, patients.weights)[0] for each in logits])
    measures = {
        "auc": Proportion(roc_auc, patients.rarest(labels)),
        "accuracy": Proportion(patients.mean(logits.argmax(axis=2) == labels), patients.effective()),
    }
    names = ("specificity", "sensitivity") if len(classes) == 2 else [f"recall of {name}" for name in classes]
    for target, name in enumerate(names):
        measures[name] = Proportion(
            patients.mean(right, labels == target), patients.effective(labels == target)
        )
    return measures


def measure(exam: Exam, candidate: Candidate) -> Accuracy:
    labels, classes, patients = exam.films.labels, exam.films.classes, exam.patients
    logits, measures = (
        np.stack([exam.logits(model) for model in candidate.repeats]),
        proportions(exam, candidate),
    )
    likeliest = logits.argmax(axis=2)

    def confusions(called: np.ndarray) -> Confusions:
        return [classification.confusion(each, labels, len(classes)).tolist() for each in called]

    point = None
    if (thresholds := exam.thresholds(candidate.repeats)) is not None:
        called = calls(logits, thresholds)
        point = OperatingPoint(
            thresholds=expit(thresholds).tolist(),
            sensitivity=measures["sensitivity"].estimate(),
            specificity=measures["specificity"].estimate(),
            ppv=patients.rate(called == labels, called == 1),
            npv=patients.rate(called == labels, called == 0),
            confusion=confusions(called),
        )
    pr_auc = np.stack([areas(each, labels, patients.weights)[1] for each in logits])
    errors = np.stack([classification.calibration_error(each, labels, patients.weights) for each in logits])
    curves = (classification.roc_points(log_odds(each, 1), labels == 1) for each in logits)
    return Accuracy(
        accuracy=measures["accuracy"].estimate(),
        auc=measures["auc"].estimate(),
        pr_auc=patients.proportion(pr_auc, patients.rarest(labels)),
        recall={
            name: patients.rate(likeliest == labels, labels == target) for target, name in enumerate(classes)
        },
        calibration_error=patients.estimate(errors).within(0, 1),
        confusion=confusions(likeliest),
        reliability=classification.reliability(np.concatenate(logits), np.tile(labels, len(logits))),
        roc=list(curves) if len(classes) == 2 else None,
        operating_point=point,
        subgroups=list(_subgroups(exam, logits)),
    )


def _subgroups(exam: Exam, logits: np.ndarray) -> Iterator[Subgroup]:
    """AUC within each value of the metadata. A group with too few films of a class has none."""
    labels, patients = exam.films.labels, exam.patients
    for field, values in exam.metadata.items():
        known = sorted(values[values != ""].value_counts().index[:SUBGROUPS_SHOWN])
        if len(known) < 2:
            continue
        for value in known:
            among, auc = (values == value).to_numpy(), UNDEFINED
            if (counts := exam.films[among].per_class).min() >= FEWEST_PER_CLASS:
                replicates = [
                    areas(each[among], labels[among], patients.weights[:, among])[0] for each in logits
                ]
                auc = patients.proportion(np.stack(replicates), patients.rarest(labels, among))
            yield Subgroup(
                field=str(field).removeprefix(EXTRA), value=value, per_class=counts.tolist(), auc=auc
            )


def judge(candidate: CandidateResults, grounds: Grounds) -> Finding:
    status, note, to_settle = over(candidate.auc, USEFUL_AUC, grounds.patients), "", ""
    if status == "inconclusive":
        to_settle = more_patients(grounds.patients)
    elif status == "fail" and candidate.still_improving:
        status, note, to_settle = "inconclusive", "It was still improving.", "Raise training.epochs."
    if candidate.auc.high < 0.5:
        note = "It ranks the classes backwards. Check their order."
    note = sentences(note, grounds.caveat)
    finding = Finding(status=status, estimate=candidate.auc, chance=0.5, note=note, to_settle=to_settle)
    return in_doubt(finding, *grounds.doubt) if grounds.doubt else finding


def predictions(exam: Exam) -> pd.DataFrame:
    return pd.concat(_predictions_of(exam, model) for model in exam.models)


def _predictions_of(exam: Exam, model: Classifier) -> pd.DataFrame:
    logits, classes, thresholds = exam.logits(model), np.array(exam.films.classes), exam.thresholds([model])
    columns = {
        "run": model.name,
        "film": exam.films.table["film"],
        "label": classes[exam.films.labels],
        "predicted": classes[calls(logits[None], thresholds)[0]],
        "likeliest": classes[logits.argmax(axis=1)],
    }
    probabilities = softmax(logits.astype(np.float64), axis=1)
    columns |= {f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)}
    if len(classes) == 2:
        columns["log_odds"] = log_odds(logits, 1)
        columns["threshold"] = np.nan if thresholds is None else expit(thresholds[0])
    return pd.DataFrame(columns)


CHECK = Check("discrimination", tasks, measure, RULE, judge, tables={"predictions": predictions})
