"""The recommendation, from the candidates' findings and the comparisons between them."""

from overread.runfolder.results import Comparison, DataChecks, Finding, Recommendation, Rule, Verdict
from overread.verdict.comparisons import FEWEST_SEEDS

SPOKEN = {"auc": "AUC", "accuracy": "accuracy", "lung_share": "lung share"}
UNFIT = {
    "discrimination": "Ruled out for telling the classes apart too poorly",
    "shortcut": "Ruled out for relying on a shortcut",
    "operating_point": "Ruled out for too many wrong calls at its threshold",
    "target": "Ruled out for missing the target sensitivity",
    "requirements": "Ruled out for missing your requirements",
    "subgroups": "Ruled out for leaving a group of patients behind",
    "suspects": "Ruled out for a score that follows a suspect, such as the view",
    "other_findings": "Ruled out for a score that other findings raise too far",
    "handling": "Ruled out for calls that small changes to a film change",
    "external": "Ruled out on the external films",
}
Findings = dict[str, dict[str, Finding]]


def recommend(
    findings: Findings, rules: dict[str, Rule], comparisons: list[Comparison], data: DataChecks
) -> Recommendation:
    """`findings` are by candidate, cheapest first. The leader is the best of those that nothing rules out.

    It is recommended only if every deciding finding has passed, for it and for the data.
    """
    fit, reasons = _fit(findings, rules)
    if not fit:
        return Recommendation(verdict="none fit", contenders=[], reasons=reasons)
    verdict, leader, left = _ranked(findings, fit, comparisons, reasons)
    doubts = _open_questions("the data", data.findings, data.rules) + _open_questions(
        leader, findings[leader], rules
    )
    if doubts:
        return Recommendation(verdict="unsettled", leader=leader, contenders=left, reasons=doubts + reasons)
    return Recommendation(verdict=verdict, candidate=leader, leader=leader, contenders=left, reasons=reasons)


def _open_questions(owner: str, findings: dict[str, Finding], rules: dict[str, Rule]) -> list[str]:
    lines = []
    for key, each in findings.items():
        if rules[key].is_unsettled(each) or rules[key].rules_out(each):
            state = "Failed" if each.status == "fail" else "Not settled"
            start = f"{state} for {owner}: “{rules[key].question}”"
            lines.append(" ".join(filter(None, [start, each.note, each.to_settle])))
    return lines


def _ranked(
    findings: Findings, left: list[str], comparisons: list[Comparison], reasons: list[str]
) -> tuple[Verdict, str, list[str]]:
    """Of the fit, drop whatever another beats on AUC, then on lung share, then on fewer failed findings.

    The first that is left leads. It gives the verdict, the leader and those left, and adds to `reasons`.
    """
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
    if fewest != left and all(
        each.outcome in ("no real difference", "not settled") for each in _among(comparisons, left)
    ):
        reasons.append(f"Failing more findings: {_listed([name for name in left if name not in fewest])}.")
        left = fewest

    if len(left) == 1:
        return "recommended" if len(findings) > 1 else "only candidate", left[0], left
    open_pairs = _among(comparisons, left)
    outcomes = {each.outcome for each in open_pairs}
    listed = _listed(left)
    if outcomes == {"no real difference"}:
        widest: dict[str, float] = {}
        for each in open_pairs:
            widest[each.measure] = max(widest.get(each.measure, 0), each.difference.high)
        measures = " or ".join(SPOKEN[measure] for measure in widest)
        gaps = " or ".join(f"{gap:.3f} in {SPOKEN[measure]}" for measure, gap in widest.items())
        reasons.append(
            f"There is no real difference in {measures} between {listed}. Any gap is under {gaps}."
        )
        return "no real difference" if len(left) == len(findings) else "recommended", left[0], left
    if "too few seeds" in outcomes:
        reasons.append(
            f"With fewer than {FEWEST_SEEDS} seeds, a difference cannot be told from luck. Raise --seeds."
        )
    if "not settled" in outcomes:
        reasons.append("Chance could be hiding a real difference. More seeds or test patients would show it.")
    if "undefined" in outcomes:
        reasons.append("A measure is undefined for some candidates, so they cannot be compared.")
    choice = next(name for name in left if not any((name, other) in trails for other in left))
    reasons.append(f"The study cannot settle between {listed}.")
    return "inconclusive", choice, left


def _fit(findings: Findings, rules: dict[str, Rule]) -> tuple[list[str], list[str]]:
    """Those that no deciding finding rules out, and why the others are."""
    left = list(findings)
    reasons = []
    for key, rule in rules.items():
        failed = [name for name in findings if rule.rules_out(findings[name][key])]
        if failed:
            fault = UNFIT.get(key, f"Ruled out by “{rule.question}”")
            reasons.append(f"{fault}: {_listed(failed)}.")
            left = [name for name in left if name not in failed]
    # A shortcut raises AUC, so a doubtful model must not win by it over a cleared one.
    cleared = [
        name
        for name in left
        if not any(rules[key].is_unsettled(each) for key, each in findings[name].items())
    ]
    doubtful = [name for name in left if name not in cleared]
    if cleared and doubtful:
        reasons.append(f"Passed over, as a deciding finding is unsettled: {_listed(doubtful)}.")
        left = cleared
    return left, reasons


def _among(comparisons: list[Comparison], names: list[str]) -> list[Comparison]:
    return [
        each for each in comparisons if each.measure != "accuracy" and {each.higher, each.lower} <= set(names)
    ]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _sentence(comparison: Comparison) -> str:
    gap = comparison.difference
    sentence = (
        f"{comparison.higher} has a higher {SPOKEN[comparison.measure]} than {comparison.lower}, "
        f"by {gap.value:.3f} ({gap.low:.3f} to {gap.high:.3f})"
    )
    if comparison.outcome == "better":
        return f"{sentence}."
    return f"{sentence}, but {comparison.lower} was still improving, so it is not ranked lower."
