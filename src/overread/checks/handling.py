"""Do its calls survive a change of file or contrast? Its figures are stored among the probes' detail."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from overread.checks.check import Check
from overread.checks.judging import WORST_FIRST, Grounds, under
from overread.edits.handling import coarsened, reencoded, with_contrast
from overread.evidence.classifier import Candidate
from overread.evidence.exam import Exam
from overread.evidence.probes import Probe
from overread.measures.classification import areas, calls
from overread.measures.intervals import Estimate, Resampling
from overread.runfolder.jobs import Task
from overread.runfolder.results import CandidateResults, Finding, Rule
from overread.runfolder.summaries import Change

CHANGED_CALLS = 0.1
PROBES = [
    Probe("JPEG at quality 85", lambda batch: reencoded(batch.images, 85)),
    Probe("three quarters of the resolution", lambda batch: coarsened(batch.images, 0.75)),
    Probe("a fifth less contrast", lambda batch: with_contrast(batch.images, 0.8)),
    Probe("a fifth more contrast", lambda batch: with_contrast(batch.images, 1.2)),
]
RULE = Rule(
    question="Do its calls survive a change of file or contrast?",
    figure="Calls changed",
    rule="Films are saved as JPEG, shrunk, and given less and more contrast. An edit passes when the "
    f"whole interval of the share of calls that it changes is below {CHANGED_CALLS} for every seed, and "
    "fails when it is all above for most. The finding is that of the worst edit.",
)


def detail_pairs(exam: Exam) -> int:
    return min(exam.probe.pairs, exam.probe.detail_pairs) if exam.masks else 0


def tasks(exam: Exam, candidate: Candidate) -> Iterator[Task]:
    if count := detail_pairs(exam):
        yield from (exam.probed(model, PROBES, count) for model in candidate.repeats)


class EditedFilms:
    """A candidate's logits [seeds, films, classes] on the films of the detail's pairs, by probe."""

    def __init__(self, exam: Exam, candidate: Candidate, probes: list[Probe]) -> None:
        stored = [exam.edited_logits(model, probes, detail_pairs(exam)) for model in candidate.repeats]
        self.logits = {name: np.stack([np.concatenate(each[name]) for each in stored]) for name in stored[0]}
        pairs = exam.pairs[: detail_pairs(exam)]
        films = exam.films[np.r_[pairs.p, pairs.q]]
        self.labels, self.patients = films.labels, Resampling(films.groups)

    def auc(self, probe: str) -> Estimate:
        replicates = [areas(each, self.labels, self.patients.weights)[0] for each in self.logits[probe]]
        return self.patients.proportion(np.stack(replicates), self.patients.rarest(self.labels))


def changes(exam: Exam, candidate: Candidate) -> dict[str, Change]:
    edited, thresholds = EditedFilms(exam, candidate, PROBES), exam.thresholds(candidate.repeats)
    plain, patients = edited.logits[""], edited.patients

    def change(name: str) -> Change:
        moved = np.abs(softmax(edited.logits[name], axis=2) - softmax(plain, axis=2)).max(axis=2)
        return Change(
            calls_changed=patients.rate(calls(edited.logits[name], thresholds) != calls(plain, thresholds)),
            probability_change=patients.estimate(patients.mean(moved)).within(0, 1),
            auc=edited.auc(name),
        )

    return {probe.name: change(probe.name) for probe in PROBES}


def judge(candidate: CandidateResults, grounds: Grounds) -> Finding:
    if not (candidate.probes and (detail := candidate.probes.detail)):
        return Finding(
            status="not run", note="It needs the lung swap's films and probe.detail_pairs above 0."
        )
    changed = {edit: each.calls_changed for edit, each in detail.handling.items()}
    findings = [
        Finding(
            status=under(share, CHANGED_CALLS, detail.couples), estimate=share, chance=0, note=f"By {edit}."
        )
        for edit, share in changed.items()
    ]
    return min(findings, key=lambda each: (WORST_FIRST.index(each.status), -each.estimate.value))


CHECK = Check("handling", tasks, rule=RULE, judge=judge)
