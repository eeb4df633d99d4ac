"""Does it tell its own finding from the others, or does it fire on any disease, or on a companion?"""

import math
from collections.abc import Sequence

from overread.checks.check import Check, Need, Stage
from overread.checks.judging import (
    Caveats,
    more_patients,
    over,
    patients_for_rate,
    patients_needed,
    under,
    with_films_in_doubt,
)
from overread.evidence.other_findings import other_findings_of
from overread.evidence.scores import Scores
from overread.runfolder.record import Record
from overread.runfolder.results import Finding, Rule
from overread.runfolder.summaries import OtherFindings
from overread.settings.evidence import OperatingSettings

APART = 0.6  # the AUC from which two kinds of film are told apart
ALIKE = 0.55
MOST = 0.5  # of the otherwise sick
FEW = 0.3  # of the healthy. To flag more is the threshold's doing, which the floors or --require judge
OTHERWISE_SICK = "patients with other diseases alone"
RULE = Rule(
    question="Does it tell this finding from other diseases?",
    figure="AUC against the otherwise sick",
    scale="0.5 means that other diseases score as high as this one.",
    decides="if failed",
    rule=f"It fails when that AUC is surely under {APART}, though other diseases surely raise the score (an "
    f"AUC over {APART} against the healthy). It also fails when it surely flags most of the otherwise sick, "
    f"and at most {FEW:.0%} of the healthy. Each other label is a suspect too. It fails when one surely "
    "raises the score so, and films with this finding but not that one surely score no higher than films "
    f"with that one but not this (an AUC under {ALIKE}). Those intervals allow for the number of labels. It "
    f"passes when the first AUC is surely over {APART}, it surely clears most of the otherwise sick, and no "
    "suspect is measured as failing.",
)


class Summary(Record):
    other_findings: OtherFindings | None
    has_scores: bool = True


def measure(seeds: Sequence[Scores], operating: OperatingSettings) -> Summary:
    return Summary(other_findings=other_findings_of(seeds), has_scores=seeds[0].kind != "calls")


def judge(summary: Summary, caveats: Caveats) -> Finding:
    found = summary.other_findings
    if found is None or not (found.sick_patients or any(each.patients for each in found.others)):
        return Finding(status="not run", note="It needs scores of films with other findings.")
    own = found.against_sick
    patients = min(caveats.patients, found.sick_patients)
    finding = Finding(status="fail", estimate=own, chance=0.5)
    is_raised = over(found.sickness_raises, APART, min(found.healthy_patients, found.sick_patients)) == "pass"
    if is_raised and over(own, APART, patients) == "fail":
        note = "It fires on other diseases almost as much as on this one."
        return finding.model_copy(update={"note": note, "cause": "any disease"})

    suspects = [each for each in found.others if each.raises.value > APART and each.against.value < ALIKE]
    suspects.sort(key=lambda each: each.against.value)
    for each in suspects:
        if (
            over(each.raises, APART, each.patients) == "pass"
            and over(each.against, ALIKE, math.inf) == "fail"
        ):
            note = (
                f"It leans on {each.name}: films with that alone score as high as those with this finding "
                f"alone, or higher (AUC {each.against.value:.2f})."
            )
            return finding.model_copy(update={"note": note, "cause": each.name})

    flagged = found.sick_flagged
    clears_most = "pass" if math.isnan(flagged.value) else under(flagged, MOST, found.sick_patients)
    flags = f"It flags {flagged.value:.0%} of the films that have only other diseases"
    if clears_most == "fail" and found.healthy_flagged.value <= FEW:
        note = f"{flags}, and {found.healthy_flagged.value:.0%} of the healthy."
        return finding.model_copy(update={"note": note, "cause": "any disease"})
    if not summary.has_scores:
        return Finding(status="not run", note="It needs scores, and not only calls.")

    if over(own, APART, patients) == "pass" and not suspects:
        if clears_most == "pass":
            return with_films_in_doubt(finding.model_copy(update={"status": "pass"}), caveats)
        needed = patients_for_rate(flagged, MOST, found.sick_patients)
        more = more_patients(found.sick_patients, OTHERWISE_SICK, needed)
        to_settle = "Try a higher threshold." if clears_most == "fail" else more
        return Finding(status="inconclusive", estimate=own, chance=0.5, note=f"{flags}.", to_settle=to_settle)
    note = f"It may lean on {suspects[0].name}." if suspects else ""
    if suspects:
        to_settle = more_patients(suspects[0].patients, f"patients with {suspects[0].name} alone", 0)
    elif over(own, APART, patients) == "fail":
        note = "It hardly tells them apart, but it is not shown that other diseases raise its score."
        to_settle = ""
    else:
        who = caveats.who if caveats.patients < found.sick_patients else OTHERWISE_SICK
        to_settle = more_patients(patients, who, patients_needed(own, APART, patients))
    return finding.model_copy(update={"status": "inconclusive", "note": note, "to_settle": to_settle})


def stored(summary: Summary) -> dict[str, OtherFindings | None]:
    return {"other_findings": summary.other_findings}


CHECK = Check("other_findings", Need.SCORES, measure, RULE, judge, stored=stored, stage=Stage.DECIDING)
