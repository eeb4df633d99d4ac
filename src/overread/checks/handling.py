"""Do its calls survive a change of file, contrast or zoom? Its figures join the probes' detail."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from overread.checks.check import Check, Need
from overread.checks.judging import Caveats, more_patients, patients_for_rate, under
from overread.classifier.classifiers import Candidate
from overread.edits.framing import reframed
from overread.edits.handling import coarsened, reencoded, with_contrast
from overread.evidence.exam import Exam
from overread.evidence.handling import Edited, perturb
from overread.evidence.probes import Probe
from overread.measures.classification import areas
from overread.measures.intervals import WORST_FIRST
from overread.runfolder.jobs import Task, read_json
from overread.runfolder.probe_summaries import Change
from overread.runfolder.record import Record
from overread.runfolder.results import Finding, Rule

CHANGED_CALLS = 0.1
CUT_SHORT = "It was tried on few films, as the model has a shortcut. Give --set probe.stop_early=false."
PROBES = [
    Probe("JPEG at quality 85", lambda batch: reencoded(batch.films.images(), 85, batch.device)),
    Probe("three quarters of the resolution", lambda batch: coarsened(batch.images, 0.75)),
    Probe("a fifth less contrast", lambda batch: with_contrast(batch.images, 0.8)),
    Probe("a fifth more contrast", lambda batch: with_contrast(batch.images, 1.2)),
    Probe("a zoom of a tenth", lambda batch: reframed(batch.images, (1.1, 1.1))),
    Probe("black padding of a tenth", lambda batch: reframed(batch.images, (0.9, 0.9), fill="zeros")),
]
SPOKEN = {
    "JPEG at quality 85": "saved as JPEG",
    "three quarters of the resolution": "made smaller",
    "a fifth less contrast": "given less contrast",
    "a fifth more contrast": "given more contrast",
    "a zoom of a tenth": "zoomed in",
    "black padding of a tenth": "given a black border",
}
RULE = Rule(
    question="Do its calls survive a change of file, contrast or zoom?",
    figure="Calls changed",
    scale="This is the share of films whose call the worst edit changes.",
    decides="if run",
    rule="Films are saved as JPEG, shrunk, given less and more contrast, zoomed and padded. An edit passes "
    f"when the whole interval of the share of calls that it changes is below {CHANGED_CALLS} for every seed, "
    "and fails when it is all above for most. The finding is that of the worst edit.",
)


class Summary(Record):
    changes: dict[str, Change]  # by edit
    patient_pairs: int = 0
    cut_short: bool = False  # as the model has a shortcut


def tasks(exam: Exam, candidate: Candidate) -> Iterator[Task]:
    for model in candidate.repeats if exam.detail_pairs else []:
        arguments = (exam.region, tuple(PROBES), exam.most_pairs, exam.probe.stop_early, CHANGED_CALLS)
        scored = replace(exam.scored(model), causes=exam.causes(model))
        passes, further = exam.likely_films(len(PROBES))
        yield perturb(exam.store, scored, *arguments, passes=passes, edits=passes, further=further)


def measure(exam: Exam, candidate: Candidate) -> Summary:
    if not (exam.detail_pairs and exam.is_probed):
        return Summary(changes={})
    causes = [read_json(exam.causes(model).folder / "result.json") for model in candidate.repeats]
    return Summary(
        changes=_changes(exam, candidate),
        patient_pairs=exam.trial.patient_pairs,
        cut_short=any(each["failed"] for each in causes),
    )


def stored(summary: Summary) -> dict[str, dict[str, Change]]:
    return {"probes.detail.handling": summary.changes}


def _changes(exam: Exam, candidate: Candidate) -> dict[str, Change]:
    """Measures each edit on the pairs that every seed reached. A seed's own bounds are on all its pairs."""
    assert exam.region
    logits = {task.arguments[0]: dict(np.load(task.folder / "logits.npz")) for task in tasks(exam, candidate)}
    found = {}
    for name in [probe.name for probe in PROBES]:
        common = min(each[name].shape[1] for each in logits.values())
        seeds, own = (
            [Edited.of(scored, exam.region, exam.trial, each[name], count) for scored, each in logits.items()]
            for count in (common, None)
        )
        patients = seeds[0].patients
        labels = exam.films.labels[seeds[0].rows]
        moved = np.stack(
            [np.abs(softmax(each.after, 1) - softmax(each.before, 1)).max(axis=1) for each in seeds]
        )
        bounds = tuple(each.rate.seed_bounds[0] for each in own)
        found[name] = Change(
            calls_changed=replace(
                patients.rate(np.stack([each.changed for each in seeds])), seed_bounds=bounds
            ),
            probability_change=patients.estimate(patients.mean(moved)).within(0, 1),
            auc=patients.proportion(
                np.stack([areas(each.after, labels, patients.weights)[0] for each in seeds]),
                patients.rarest(labels),
            ),
        )
    return found


def judge(summary: Summary, caveats: Caveats) -> Finding:
    if not summary.changes:
        return Finding(
            status="not run", note="It needs the lung swap's films and probe.detail_pairs above 0."
        )
    changed = {edit: each.calls_changed for edit, each in summary.changes.items()}
    findings = []
    for edit, share in changed.items():
        status = under(share, CHANGED_CALLS, summary.patient_pairs)
        to_settle = ""
        if status == "inconclusive":
            needed = patients_for_rate(share, CHANGED_CALLS, caveats.patients)
            to_settle = (
                CUT_SHORT if summary.cut_short else more_patients(caveats.patients, caveats.who, needed)
            )
        note = (
            f"It is most affected when films are {SPOKEN.get(edit, edit)}."
            if share.value > 0
            else "No call changed."
        )
        findings.append(Finding(status=status, estimate=share, chance=0, note=note, to_settle=to_settle))
    return min(findings, key=lambda each: (WORST_FIRST.index(each.status), -each.estimate.value))


CHECK = Check("handling", Need.CLASSIFIER, measure, RULE, judge, tasks, stored)
