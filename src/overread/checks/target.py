"""Does it reach the sensitivity that was asked for?"""

from overread.checks.check import Check, Turn
from overread.checks.judging import Grounds, in_doubt, more_patients, over
from overread.runfolder.results import CandidateResults, Finding, Rule

RULE = Rule(
    question="Does it reach the sensitivity that you asked for?",
    figure="Sensitivity",
    decides="if failed",
    rule="The threshold is chosen on validation films. It passes when the whole interval of every seed's "
    "sensitivity on the test films is above the target, and fails when that of most seeds is all below.",
)


def judge(candidate: CandidateResults, grounds: Grounds) -> Finding:
    if not ((point := candidate.operating_point) and point.target):
        return Finding(status="not run", note="It needs --sensitivity.")
    status = over(point.sensitivity, point.target, grounds.patients)
    finding = Finding(
        status=status,
        estimate=point.sensitivity,
        note=f"The target is {point.target * 100:g}%.",
        to_settle=more_patients(grounds.patients) if status == "inconclusive" else "",
    )
    return in_doubt(finding, *grounds.doubt) if grounds.doubt else finding


CHECK = Check("target", rule=RULE, judge=judge, turn=Turn.DECIDING)
