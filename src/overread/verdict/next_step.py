"""What a team should do about a verdict, in words."""

from overread.runfolder.results import CandidateResults, StudyResults

RETRAIN = "Train a model that is made to ignore shortcuts."
OTHER_FILMS = (
    "Get other data, with films of every class from each hospital and machine. In these, the classes can be "
    "told apart without the lungs, and no training will cure that."
)


def subject_of(results: StudyResults) -> CandidateResults:
    """The leader or, where none is fit, the most accurate."""
    leading = [each for each in results.candidates if each.name == results.recommendation.leader]
    return max(leading or results.candidates, key=lambda each: each.auc.value)


def next_step(results: StudyResults) -> str:
    data, subject = results.checks, subject_of(results)
    failed = {key for key, each in subject.findings.items() if each.status == "fail"}
    if "pixels" in data.findings and data.findings["pixels"].status == "fail":
        return OTHER_FILMS
    if results.recommendation.verdict == "none fit":
        return _after_failure(results, subject, failed)
    if results.recommendation.verdict == "unsettled":
        judged = [(data.rules[key], each) for key, each in data.findings.items()]
        judged += [(results.rules.findings[key], each) for key, each in subject.findings.items()]
        steps = [
            each.to_settle or each.note
            for rule, each in judged
            if rule.is_unsettled(each) or rule.rules_out(each)
        ]
        return " ".join([*dict.fromkeys(filter(None, steps)), "Then run it again."])
    if subject.external:
        return "Score new films with it."
    return "Test it on another hospital's films (with --external) before you rely on it. To score new films:"


def _after_failure(results: StudyResults, subject: CandidateResults, failed: set[str]) -> str:
    is_robust = subject.remedy == "robust" and results.kind != "study"  # whose budget may be too small for it
    if failed & {"shortcut", "discrimination"} and results.data.chest_films and not is_robust:
        return RETRAIN
    if "discrimination" in failed:
        return "These films do not support a model. Check the labels, and add patients of the rarest class."
    if "external" in failed and subject.findings["external"].cause != "threshold":
        return "Add films like the external ones, of every class, to its training films, and train it again."
    if "shortcut" in failed:
        return "Raise training.steps, or add films in which the shortcut does not follow the label."
    return "Choose a new threshold: audit it with --sensitivity, on films from where it will be used."
