"""The report's first screen, and readers' ratings, as plain text."""

import math
from collections import defaultdict

from overread.ratings import Ratings
from overread.report import published_consistency, published_depth
from overread.report.wording import aligned, headline, number, with_span
from overread.runfolder.results import Finding, Overview, Results, StudyResults


def _cell(finding: Finding) -> str:
    value = finding.estimate.value
    return finding.status if math.isnan(value) else f"{number(value)} {finding.status}"


def _overview(results: Overview) -> str:
    done = [row for row in results.labels if not row.problem]
    keys = [key for key in results.rules if any(row.findings[key].status != "not run" for row in done)]
    rows = [(row.label, *(_cell(row.findings[key]) for key in keys)) for row in done]
    problems = [f"{row.label}: {row.problem}" for row in results.labels if row.problem]
    return "\n".join(
        [headline(results), aligned([("", *(results.rules[key].figure for key in keys)), *rows]), *problems]
    )


def summary(results: Results | Overview) -> str:
    if isinstance(results, Overview):
        return _overview(results)
    lines = [headline(results)]
    if results.outdated:
        lines.append(results.outdated)
    if isinstance(results, StudyResults) and results.reproduces:
        paper = published_depth if results.reproduces == "depth" else published_consistency
        lines.append(paper.as_text(results))
    elif isinstance(results, StudyResults):
        lines += results.recommendation.reasons
        lines.append(_findings(results))
        if command := results.recommendation.remedy_command:
            lines.append(f"To try training the shortcut away:\n  {command}")
    checks = results.checks
    for key, finding in checks.findings.items():
        answer = f"{checks.rules[key].question} {finding.status.capitalize()}."
        to_settle = finding.to_settle if results.kind == "check" else ""  # else it is among the reasons
        lines.append(" ".join(filter(None, [answer, finding.note, to_settle])))
    return "\n".join(lines)


def _findings(results: StudyResults) -> str:
    candidates, rules = results.candidates, results.rules.findings
    keys = [key for key in rules if any(each.findings[key].status != "not run" for each in candidates)]

    rows = [(each.name, *(_cell(each.findings[key]) for key in keys)) for each in candidates]
    lines = [aligned([("", *(rules[key].figure for key in keys)), *rows])]
    if baseline := candidates[0].baseline.get("all"):
        lines.append(f"With no lungs and no model, ROC-AUC is {with_span(baseline)}.")
    said = " ".join(results.recommendation.reasons)
    for key in [key for key in keys if rules[key].decides != "never" or key == "suspects"]:
        by_note = defaultdict(list)
        for each in candidates:
            by_note[each.findings[key].note].append(each.name)
        for note, names in by_note.items():
            if note and not (len(candidates) == 1 and note in said):
                lines.append(f"{rules[key].figure} of {', '.join(names)}: {note}")
    return "\n".join(lines)


def ratings_summary(ratings: Ratings) -> str:
    rows = [(name, with_span(mean, ".2f")) for name, mean in ratings.means.items()]
    rows += [
        (f"{first} less {second}", with_span(gap, ".2f"))
        for (first, second), gap in ratings.differences.items()
    ]
    readers = f"{ratings.readers} reader{'s' * (ratings.readers > 1)}"
    return f"Mean trust, with 95% intervals, from {readers} and {ratings.cases} cases:\n{aligned(rows)}"
