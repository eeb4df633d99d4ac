"""The recommendation, from the candidates' findings and the comparisons between them."""

from typing import Any

from overread.study.comparisons import FEWEST_SEEDS, Comparison
from overread.study.findings import DATA_RULES, DECIDING, RULES, Finding, is_unsettled

SPOKEN = {"auc": "AUC", "accuracy": "accuracy", "lung_share": "lung share"}
# To fail one of these rules a candidate out. The other findings only break ties.
UNFIT = {
    "discrimination": "Ruled out for telling the classes apart too poorly",
    "shortcut": "Ruled out for relying on what lies outside the lungs",
    "external": "Ruled out on the external films",
}
Findings = dict[str, dict[str, Finding]]


def recommend(findings: Findings, comparisons: list[Comparison], data: dict[str, Finding]) -> dict[str, Any]:
    """The `leader` is the best of the candidates that nothing rules out.

    It is also the `candidate` only if every deciding finding has passed, for it and for the data.
    """
    advice = _ranked(findings, comparisons)
    leader = advice["leader"] = advice["candidate"]
    if leader is None:
        return advice
    open_questions = _open_questions("the data", data, DATA_RULES) + _open_questions(
        leader, findings[leader], RULES
    )
    if not open_questions:
        return advice
    return advice | {"verdict": "unsettled", "candidate": None, "reasons": open_questions + advice["reasons"]}


def _open_questions(owner: str, findings: dict[str, Finding], rules: dict[str, dict[str, str]]) -> list[str]:
    lines = []
    for key, each in findings.items():
        if is_unsettled(key, each.status) or (key in DECIDING and each.status == "fail"):
            state = "Failed" if each.status == "fail" else "Not settled"
            start = f"{state} for {owner}: “{rules[key]['question']}”"
            lines.append(" ".join(filter(None, [start, each.note, each.to_settle])))
    return lines


def _ranked(findings: Findings, comparisons: list[Comparison]) -> dict[str, Any]:
    """Of the fit, drop whatever another beats on AUC, then on lung share, then on fewer failed findings.

    `findings` are by candidate, cheapest first, and the first that is left is taken.
    """
    names = list(findings)
    left, reasons = _fit(findings)
    if not left:
        return _advice("none fit", None, [], reasons)
    # Not ranked lower while it improves, a candidate that trails on AUC still cannot oust the one it trails.
    trails = {
        (each.lower, each.higher)
        for each in comparisons
        if each.measure == "auc" and each.outcome == "lower one still improving"
    }
    for measure in ("auc", "lung_share"):
        between = [each for each in _among(comparisons, left) if each.measure == measure]
        reasons += [
            _sentence(each) for each in between if each.outcome in ("better", "lower one still improving")
        ]
        beaten = {
            each.lower
            for each in between
            if each.outcome == "better" and (each.higher, each.lower) not in trails
        }
        left = [name for name in left if name not in beaten]
    failures = {name: sum(each.status == "fail" for each in findings[name].values()) for name in left}
    fewest = [name for name in left if failures[name] == min(failures.values())]
    if fewest != left and all(each.outcome == "no real difference" for each in _among(comparisons, left)):
        reasons.append(f"Failing more findings: {_listed([name for name in left if name not in fewest])}.")
        left = fewest

    if len(left) == 1:
        return _advice("recommended" if len(names) > 1 else "only candidate", left[0], left, reasons)
    open_pairs = _among(comparisons, left)
    outcomes, listed = {each.outcome for each in open_pairs}, _listed(left)
    if outcomes == {"no real difference"}:
        widest: dict[str, float] = {}
        for each in open_pairs:
            widest[each.measure] = max(widest.get(each.measure, 0), each.difference.high)
        measures = " or ".join(SPOKEN[measure] for measure in widest)
        gaps = " or ".join(f"{gap:.3f} in {SPOKEN[measure]}" for measure, gap in widest.items())
        reasons.append(f"No real difference in {measures} shows between {listed}.")
        reasons.append(f"A gap of up to {gaps} could be hidden by chance.")
        return _advice(
            "no real difference" if len(left) == len(names) else "recommended", left[0], left, reasons
        )
    if "too few seeds" in outcomes:
        reasons.append(
            f"With fewer than {FEWEST_SEEDS} seeds, a difference cannot be told from luck. Raise --seeds."
        )
    if "undefined" in outcomes:
        reasons.append("A measure is undefined for some candidates, so they cannot be compared.")
    choice = next(name for name in left if not any((name, other) in trails for other in left))
    reasons.append(f"The study cannot settle between {listed}.")
    return _advice("inconclusive", choice, left, reasons)


def _fit(findings: Findings) -> tuple[list[str], list[str]]:
    """Those that no deciding finding rules out, and why the others are."""
    left, reasons = list(findings), []
    for key, fault in UNFIT.items():
        if failed := [name for name in findings if findings[name][key].status == "fail"]:
            reasons.append(f"{fault}: {_listed(failed)}.")
            left = [name for name in left if name not in failed]
    # A shortcut raises AUC, so a doubtful model must not win by it over a cleared one.
    cleared = [
        name
        for name in left
        if not any(is_unsettled(key, each.status) for key, each in findings[name].items())
    ]
    if cleared and (doubtful := [name for name in left if name not in cleared]):
        reasons.append(f"Passed over, as a deciding finding is unsettled: {_listed(doubtful)}.")
        left = cleared
    return left, reasons


def _among(comparisons: list[Comparison], names: list[str]) -> list[Comparison]:
    return [
        each for each in comparisons if each.measure != "accuracy" and {each.higher, each.lower} <= set(names)
    ]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _advice(verdict: str, candidate: str | None, contenders: list[str], reasons: list[str]) -> dict[str, Any]:
    return {"verdict": verdict, "candidate": candidate, "contenders": contenders, "reasons": reasons}


def _sentence(comparison: Comparison) -> str:
    gap = comparison.difference
    sentence = (
        f"{comparison.higher} has a higher {SPOKEN[comparison.measure]} than {comparison.lower}, "
        f"by {gap.value:.3f} ({gap.low:.3f} to {gap.high:.3f})"
    )
    if comparison.outcome == "better":
        return f"{sentence}."
    return f"{sentence}, but {comparison.lower} was still improving, so it is not ranked lower."
