"""What `--strict` stops a pipeline for."""

from overread.study.folder import Results


def failures(results: Results) -> list[str]:
    """Failed findings of the data, and of the recommended candidate or, failing one, of all.

    Every audited model counts, since its owner chose it.
    """
    judged = [("the data", results["checks"]["findings"], results["checks"]["rules"])]
    for candidate in results.get("candidates", []):
        if results["kind"] == "audit" or results["recommendation"]["candidate"] in (None, candidate["name"]):
            judged.append((candidate["name"], candidate["findings"], results["rules"]["findings"]))
    return [
        f"  {name}: {rules[key]['question']}"
        for name, findings, rules in judged
        for key, finding in findings.items()
        if finding["status"] == "fail"
    ]
