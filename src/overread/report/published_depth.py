"""Tables II to V of Kamtam et al., beside what a study measured."""

from typing import Any

import numpy as np

from overread.report.wording import aligned, number, p_value, with_span
from overread.study.folder import Results

LETTERS = {"frozen": "A", "partial": "B", "full": "C"}
# Accuracy, recall of normal and of pneumonia, AUC.
METRICS = {"A": (0.800, 0.53, 0.96, None), "B": (0.864, 0.67, 0.98, 0.960), "C": (0.893, 0.77, 0.96, 0.961)}
CONFUSION = {"A": (124, 110, 14, 376), "B": (156, 78, 7, 383), "C": (181, 53, 14, 376)}
IOLAR = {"A": (0.39, 0.91), "B": (0.71, 0.91), "C": (0.08, 0.19)}  # normal, pneumonia
# t, p and Cohen's d, by the two models and the class number.
WELCH = {
    ("B", "C", 1): "14.3, < 0.001, 1.21",
    ("B", "C", 0): "11.7, < 0.001, 1.18",
    ("A", "C", 1): "13.9, < 0.001, 1.17",
    ("A", "B", 1): "0.42, 0.674, 0.04",
    ("A", "B", 0): "4.83, < 0.001, 0.49",
}
Rows = list[tuple[str, ...]]


def models(results: Results) -> dict[str, dict[str, Any]]:
    """The candidates that stand for the paper's, by its letters."""
    return {LETTERS[each["depth"]]: each for each in results["candidates"]}


def tables(results: Results) -> dict[str, Rows]:
    """Each has its header as its first row."""
    ours, classes = models(results), results["data"]["classes"]
    metrics: Rows = [("Model", "Measure", "Ours", "Published")]
    confusion: Rows = [("Model", "Ours: TN, FP, FN, TP", "Published")]
    iolar: Rows = [("Model", "Class", "Ours", "A flat map", "Published")]
    for letter, each in ours.items():
        name = f"{letter}, {each['depth']}"
        measured = {"Accuracy": each["accuracy"]} | {
            f"Recall, {side}": each["recall"][side] for side in classes
        }
        for (measure, estimate), theirs in zip(
            (measured | {"AUC": each["auc"]}).items(), METRICS[letter], strict=True
        ):
            style = ".3f" if measure == "AUC" else ".1%"
            metrics.append(
                (
                    name,
                    measure,
                    with_span(estimate, style),
                    number(theirs, style if "Recall" not in measure else ".0%"),
                )
            )
        counts = np.mean(each["confusion"], axis=0).ravel()
        confusion.append(
            (name, ", ".join(f"{n:.0f}" for n in counts), ", ".join(map(str, CONFUSION[letter])))
        )
        for side, theirs in zip(classes, IOLAR[letter], strict=True):
            focus = each["focus"]["grad_cam"]["by_class"][side]
            iolar.append(
                (
                    name,
                    side,
                    with_span(focus["iolar"], ".2f"),
                    number(focus["flat"]["iolar"], ".2f"),
                    f"{theirs}",
                )
            )
    letter_of = {each["name"]: letter for letter, each in ours.items()}
    welch: Rows = [("Models", "Class", "Ours: t, p, d", "Published")]
    for row in results["welch"]:
        pair = letter_of[row["first"]], letter_of[row["second"]]
        test = f"{number(row['t'], '.2f')}, {p_value(row['p'])}, {number(row['d'], '.2f')}"
        welch.append(
            (
                " and ".join(pair),
                row["class"],
                test,
                WELCH.get((*pair, classes.index(row["class"])), "not given"),
            )
        )
    return {
        "Table II. Classification": metrics,
        "Table III. Confusion, mean over seeds": confusion,
        "Table IV. Mean IOLAR of Grad-CAM": iolar,
        "Table V. Welch's test on IOLAR, first seeds": welch,
    }


def series(results: Results, measure: str) -> dict[str, tuple[dict[str, Any], float | None]]:
    """Our estimate and the published figure, by depth: of accuracy, auc, or a named class's IOLAR."""
    classes, found = results["data"]["classes"], {}
    for letter, each in models(results).items():
        if measure in ("accuracy", "auc"):
            found[each["depth"]] = each[measure], METRICS[letter][0 if measure == "accuracy" else -1]
        else:
            found[each["depth"]] = (
                each["focus"]["grad_cam"]["by_class"][measure]["iolar"],
                IOLAR[letter][classes.index(measure)],
            )
    return found


def collapse(results: Results) -> str:
    """The paper's claim, as a lung share: an IOLAR r is a share r / (1 + r)."""
    ours = models(results)
    if not {"B", "C"} <= ours.keys():
        return "The collapse cannot be judged without both the partial and the full depth."
    names = {ours["B"]["name"], ours["C"]["name"]}
    row = next(
        each
        for each in results["comparisons"]
        if each["measure"] == "lung_share" and {each["higher"], each["lower"]} == names
    )
    direction = "lower" if row["lower"] == ours["C"]["name"] else "higher"
    caveat = " With under three seeds, that leaves out most of the spread between seeds." * (
        row["outcome"] == "too few seeds"
    )
    return (
        "The paper has Grad-CAM's lung share about 0.3 lower after full fine-tuning than after partial. "
        f"Here it is {direction} by "
        f"{with_span(row['difference'], '.2f')}.{caveat}"
    )


def as_text(results: Results) -> str:
    return "\n\n".join(
        [*(f"{title}\n{aligned(rows)}" for title, rows in tables(results).items()), collapse(results)]
    )
