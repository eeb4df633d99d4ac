"""The report's first screen as plain text."""

from overread.report.published import as_text
from overread.report.wording import headline, number
from overread.study.folder import Results


def summary(results: Results) -> str:
    lines = [headline(results)]
    if results.get("reproduces"):
        lines.append(as_text(results))
    elif results["kind"] != "check":
        lines += results["recommendation"]["reasons"]
        rules = results["rules"]["findings"]
        for candidate in results["candidates"]:
            figures = (
                f"{rules[key]['figure']} {number(finding['estimate']['value'])} ({finding['status']})"
                for key, finding in candidate["findings"].items()
                if finding["status"] != "not run"
            )
            lines.append(f"  {candidate['name']}: {', '.join(figures)}")
    checks = results["checks"]
    for key, finding in checks["findings"].items():
        lines.append(
            f"{checks['rules'][key]['question']} {finding['status'].capitalize()}. {finding['note']}".strip()
        )
    return "\n".join(lines)
