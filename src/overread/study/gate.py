"""What `--strict` stops a pipeline for."""

from overread.study.findings import is_unsettled
from overread.study.folder import Results, Summary


def failures(results: Results) -> list[str]:
    return [line for _, finding, line in _judged(results) if finding["status"] == "fail"]


def unsettled(results: Results) -> list[str]:
    """The deciding findings that are inconclusive or could not run. In `check`, all findings decide."""
    lines = [
        line
        for key, finding, line in _judged(results)
        if is_unsettled(key, finding["status"])
        or (results["kind"] == "check" and finding["status"] == "inconclusive")
    ]
    return [*lines, f"  {results['outdated']}"] if results.get("outdated") else lines


def _judged(results: Results) -> list[tuple[str, Summary, str]]:
    """The findings of the data, and of the leading candidate or, failing one, of all; each with a line on it.

    Every audited model counts, since its owner chose it.
    """
    judged = [("The data", results["checks"]["findings"], results["checks"]["rules"])]
    for candidate in results.get("candidates", []):
        if results["kind"] == "audit" or results["recommendation"]["leader"] in (None, candidate["name"]):
            judged.append((candidate["name"], candidate["findings"], results["rules"]["findings"]))
    return [
        (
            key,
            each,
            " ".join(filter(None, [f"  {name}: {rules[key]['question']}", each["note"], each["to_settle"]])),
        )
        for name, findings, rules in judged
        for key, each in findings.items()
    ]
