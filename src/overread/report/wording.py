"""Results in words and formatted numbers. An undefined value is said to be so."""

import math
from collections.abc import Sequence

from overread.measures.intervals import Estimate
from overread.report import findings
from overread.runfolder.results import CandidateResults, Overview, Results, StudyResults

UNDEFINED = "n/a"
FAULTS = {
    "shortcut": "it relies on a shortcut",
    "other_findings": "it fires on {cause}, and not only on its own finding",
    "discrimination": "it tells the classes apart too poorly",
    "external": "it does not hold up on the external films",
    "target": "it misses its target sensitivity",
    "requirements": "it misses your requirements",
    "subgroups": "it leaves a group of patients behind",
    "suspects": "its score follows the {cause} as well as the disease",
    "operating_point": "it makes too many wrong calls at its threshold",
    "handling": "small changes to a film change its calls",
}
PAPERS = {"consistency": "Agree to Disagree", "depth": "Impact of Fine-Tuning Depth"}


def headline(results: Results | Overview) -> str:
    if isinstance(results, Overview):
        return findings.headline(results)
    if not isinstance(results, StudyResults):
        statuses = [finding.status for finding in results.checks.findings.values()]
        films = sum(split.available.films for split in results.data.splits.values())
        failed = statuses.count("fail")
        unsettled = statuses.count("inconclusive")
        outcomes = [f"{failed} check{'s' * (failed > 1)} failed"] if failed else []
        if unsettled:
            outcomes.append(f"{unsettled} check{'s are' if unsettled > 1 else ' is'} not settled")
        return f"{films:,} images read; {' and '.join(outcomes) or 'no check failed'}"
    if results.reproduces:
        return f"“{PAPERS[results.reproduces]}”, run again"
    advice = results.recommendation
    if results.table:
        return _of_a_table(results)
    if len(results.candidates) == 1:
        return _of_one_model(results)
    return {
        "no real difference": f"Recommended: {advice.candidate}, though the others are as good",
        "inconclusive": f"Recommended: {advice.candidate}, though it is no clear winner",
        "unsettled": "Nothing can be recommended yet",
        "none fit": f"No {'model' if results.kind == 'audit' else 'candidate'} is fit to recommend",
    }.get(advice.verdict, f"Recommended: {advice.candidate}")


def _of_one_model(results: StudyResults) -> str:
    (candidate,) = results.candidates
    data = results.checks.findings
    name = "this model" if results.kind == "train" or candidate.name == "model" else f"“{candidate.name}”"
    if "pixels" in data and data["pixels"].status == "fail":
        return f"Do not use {name}: this data cannot support a model"
    if results.recommendation.candidate:
        elsewhere = (
            "on external films too" if candidate.external else "but is not yet tested at another hospital"
        )
        return f"Recommended: {name} passed the required checks, {elsewhere}"
    if results.recommendation.verdict == "unsettled":
        return f"Do not use {name} yet: it has not passed every required check"
    return f"Do not use {name}: {' and '.join(_faults(candidate)[:2]) or 'it failed a required check'}"


def _faults(candidate: CandidateResults) -> list[str]:
    failed = {key for key, each in candidate.findings.items() if each.status == "fail"}
    if "suspects" in failed and not candidate.findings["suspects"].cause:
        failed.remove("suspects")  # in version 0.2.0, it only warned
    if "target" in failed:
        failed.discard("operating_point")  # which the same miss fails
    return [
        fault.format(cause=candidate.findings[key].cause) for key, fault in FAULTS.items() if key in failed
    ]


def _of_a_table(results: StudyResults) -> str:
    (candidate,) = results.candidates
    name = f"“{candidate.name}”"
    verdict = results.recommendation.verdict
    if verdict == "misses requirements":
        return f"{name} misses your requirements on these films"
    faults = _faults(candidate)
    if any(each.status == "fail" for each in results.checks.findings.values()):
        faults.append("a check of the data failed")
    if any(each.fails_alone for each in candidate.findings.values()):
        faults.append("another check is in doubt")
    if verdict == "meets requirements":
        return f"{name} meets your requirements on these films" + (f", but {faults[0]}" if faults else "")
    also = f", and {faults[0]}" if faults else ""
    if verdict == "unsettled":
        return f"These films do not settle whether {name} meets your requirements{also}"
    return f"Nothing was required of {name}{also}"


def threshold_text(value: float) -> str:
    """With digits enough to be typed in again, also next to a probability of 1."""
    return format(value, ".12g" if 0.9999 < value < 1 else ".6g")


def number(value: float, style: str = ".3f") -> str:
    if not math.isfinite(value):
        return UNDEFINED
    text = format(value, style)
    if text.startswith("-") and not text.strip("-0.%"):
        text = text[1:]
    return text.replace("-", "−")


def span(estimate: Estimate, style: str = ".3f") -> str:
    if math.isnan(estimate.low):
        return "" if math.isnan(estimate.value) else "no interval"
    return f"{number(estimate.low, style)} to {number(estimate.high, style)}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p)


def with_span(estimate: Estimate, style: str = ".3f") -> str:
    return f"{number(estimate.value, style)} ({span(estimate, style)})".removesuffix(" ()")


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
