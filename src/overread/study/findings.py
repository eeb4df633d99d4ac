"""Findings: one figure each, judged by a stated rule."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from overread.measures.intervals import UNDEFINED, Estimate
from overread.study.spec import METHOD_NAMES

USEFUL_AUC = 0.7
SHORTCUT_SHARE, HARMLESS_SHARE = 0.05, 0.1  # fixed on the development part of bench/planted
CHANGED_CALLS = 0.1
EXTERNAL_DROP = 0.1
USEFUL_LIFT = 1.1
USEFUL_AGREEMENT = 0.5
LEAKING_AUC, HARMLESS_AUC = 0.55, 0.6
FEWEST_FILMS, FEWEST_SHUFFLED = 20, 10
Status = Literal["pass", "fail", "inconclusive", "not run"]
WORST_FIRST = ("fail", "inconclusive", "pass")

RULES = {
    "discrimination": {
        "question": "Does it tell the classes apart?",
        "figure": "ROC-AUC",
        "rule": f"Passes when the whole interval of the AUC is above {USEFUL_AUC}, and fails when it is "
        "all below. A model that was still improving does not fail.",
    },
    "shortcut": {
        "question": "Does it go by the lungs, and not by a shortcut?",
        "figure": "Outside share",
        "rule": "The lung swap gives the share of the gap between the classes that follows what lies outside "
        f"the lungs. A model fails when its whole interval is further than {SHORTCUT_SHARE} from 0, on "
        f"either side. Otherwise it passes when the interval is below {HARMLESS_SHARE} and the share is "
        f"above −{HARMLESS_SHARE}. A candidate fails if most of its seeds do, and passes if most do and "
        f"none fails. It needs {FEWEST_FILMS} pairs, and cannot see a cue inside the lungs.",
    },
    "handling": {
        "question": "Do its calls survive a change of file or contrast?",
        "figure": "Calls changed",
        "rule": "Films are saved as JPEG, shrunk, and given less and more contrast. An edit passes when the "
        f"whole interval of the share of calls that it changes is below {CHANGED_CALLS}, and fails when it "
        "is all above. The finding is that of the worst edit.",
    },
    "external": {
        "question": "Does it hold up on films from elsewhere?",
        "figure": "External ROC-AUC",
        "rule": f"Fails when the whole interval of the external AUC is below {USEFUL_AUC}, or that of its "
        f"drop from the test films' is above {EXTERNAL_DROP}. Passes when both are on the good side.",
    },
    "lung_focus": {
        "question": "Do its maps fall on the lungs more than chance?",
        "figure": "Grad-CAM lift",
        "rule": f"Passes when the whole interval of the lift is above {USEFUL_LIFT} and a film's own map "
        "covers its lungs better than another film's map does. Fails when the whole interval is below "
        f"{USEFUL_LIFT}.",
    },
    "twin_agreement": {
        "question": "Would a retrained twin give the same reasons?",
        "figure": "Twin agreement",
        "rule": "The rank correlation of twins' maps, rescaled so that maps of different films give 0 and "
        f"identical maps give 1. A method passes when its whole interval is above {USEFUL_AGREEMENT}, and "
        "fails when it is all below. The finding is that of the worst method and variation, among those "
        f"with {FEWEST_FILMS} films or more. It needs three twins. Where {FEWEST_SHUFFLED} maps of a model "
        f"with shuffled weights were made, a pass must also be above {USEFUL_AGREEMENT} with theirs as 0.",
    },
}
DATA_RULES = {
    "separation": {
        "question": "Are the splits free of shared patients and pictures?",
        "rule": "Fails when a patient, or a picture or its near duplicate, is in two of the given splits. A "
        "study leaves such films out of the earlier split, and so passes. Inconclusive when films name no "
        "patient.",
    },
    "headers": {
        "question": "Are the headers free of clues to the label?",
        "rule": "Each header or metadata field alone predicts the label, on held-out "
        "patients. Fails when the "
        f"whole interval of one field's AUC is above {LEAKING_AUC}, and passes when that of every field is "
        f"below {HARMLESS_AUC}.",
    },
}


@dataclass(frozen=True)
class Finding:
    status: Status
    estimate: Estimate = field(default=UNDEFINED)
    chance: float = math.nan
    note: str = ""


def findings_of(candidate: dict[str, Any], test_films: int) -> dict[str, Finding]:
    return {
        "discrimination": _discrimination(candidate, test_films),
        "shortcut": _shortcut(candidate["probes"]),
        "handling": _handling(candidate["probes"] and candidate["probes"]["detail"]),
        "external": _external(candidate["external"]),
        "lung_focus": _lung_focus(candidate["focus"].get("grad_cam")),
        "twin_agreement": _twin_agreement(candidate["consistency"], candidate["quality"]),
    }


def separation_finding(overlaps: dict[str, int], mended: bool) -> Finding:
    patients, pictures = overlaps["patients_across_splits"], overlaps["pictures_across_splits"]
    note = (
        f"{patients:,} patients and {pictures:,} pictures are in two of the given splits."
        if patients + pictures
        else ""
    )
    if note and not mended:
        return Finding("fail", note=note)
    note += " Their films were left out of the earlier split." * bool(note)
    if unnamed := overlaps["films_without_patient"]:
        return Finding("inconclusive", note=f"{note} {unnamed:,} images name no patient.".strip())
    return Finding("pass", note=note)


def headers_finding(leaks: list[dict[str, Any]], films: int) -> Finding:
    """`leaks` come most telling first."""
    if not leaks:
        return Finding("not run", note="No header or metadata field varies.")
    leaking = [leak for leak in leaks if _under(leak["auc"], LEAKING_AUC, films) == "fail"]
    if leaking:
        fields = " and by ".join(leak["field"] for leak in leaking)
        return Finding("fail", leaking[0]["auc"], 0.5, f"The label is predicted by {fields}.")
    harmless = all(_under(leak["auc"], HARMLESS_AUC, films) == "pass" for leak in leaks)
    return Finding(
        "pass" if harmless else "inconclusive",
        leaks[0]["auc"],
        0.5,
        f"The most telling field is {leaks[0]['field']}.",
    )


def _over(estimate: Estimate, bar: float, films: float) -> Status:
    if films < FEWEST_FILMS:
        return "inconclusive"
    return "pass" if estimate.low > bar else "fail" if estimate.high < bar else "inconclusive"


def _discrimination(candidate: dict[str, Any], films: int) -> Finding:
    status = _over(candidate["auc"], USEFUL_AUC, films)
    if status == "fail" and candidate["still_improving"]:
        return Finding("inconclusive", candidate["auc"], 0.5, "It was still improving.")
    backwards = "It ranks the classes backwards. Check their order." * (candidate["auc"].high < 0.5)
    return Finding(status, candidate["auc"], 0.5, backwards)


def _under(estimate: Estimate, bar: float, films: float) -> Status:
    return _over(Estimate(-estimate.value, -estimate.high, -estimate.low, ()), -bar, films)


def shortcut_status(share: Estimate, pairs: int) -> Status:
    if pairs < FEWEST_FILMS:
        return "inconclusive"
    # A negative share is a shortcut too: one whose cue runs the other way in these films.
    if share.low > SHORTCUT_SHARE or share.high < -SHORTCUT_SHARE:
        return "fail"
    return "pass" if share.high < HARMLESS_SHARE and share.value > -HARMLESS_SHARE else "inconclusive"


def _shortcut(probes: dict[str, Any] | None) -> Finding:
    if probes is None:
        return Finding("not run", note="It needs lung masks and probe.pairs above 0.")
    # A team deploys one model, and the error rates are those of one. So each seed is judged alone.
    seeds = [shortcut_status(each, probes["pairs"]) for each in probes["by_seed"]]
    share, failing = probes["outside_share"], seeds.count("fail")
    status: Status = "fail" if 2 * failing > len(seeds) else "inconclusive"
    if 2 * seeds.count("pass") > len(seeds) and not failing:
        status = "pass"
    notes = [f"{failing} of {len(seeds)} seeds fail."] if failing and len(seeds) > 1 else []
    if probes["pairs"] < FEWEST_FILMS:
        notes.append(f"There are only {probes['pairs']} pairs of films.")
    elif math.isnan(share.value):
        notes.append(f"{'A seed' if len(seeds) > 1 else 'It'} does not separate the classes.")
    elif failing and probes["detail"]:
        regions = probes["detail"]["regions"]
        sure = {name: abs(each.value) for name, each in regions.items() if each.low > 0 or each.high < 0}
        notes += [f"The largest part is in the {max(sure, key=sure.__getitem__)}."] if sure else []
    return Finding(status, share, 0, " ".join(notes))


def _handling(detail: dict[str, Any] | None) -> Finding:
    if detail is None:
        return Finding("not run", note="It needs the lung swap's films and probe.detail_pairs above 0.")
    findings = [
        Finding(
            _under(each["calls_changed"], CHANGED_CALLS, detail["films"]),
            each["calls_changed"],
            0,
            f"By {edit}.",
        )
        for edit, each in detail["handling"].items()
    ]
    return min(findings, key=lambda each: (WORST_FIRST.index(each.status), -each.estimate.value))


def _external(external: dict[str, Any] | None) -> Finding:
    if external is None:
        return Finding("not run", note="It needs --external.")
    auc, drop, films = external["auc"], external["auc_drop"], external["films"]
    status = min(_over(auc, USEFUL_AUC, films), _under(drop, EXTERNAL_DROP, films), key=WORST_FIRST.index)
    return Finding(
        status,
        auc,
        0.5,
        f"{abs(drop.value):.2f} {'below' if drop.value > 0 else 'above'} its own test films.",
    )


def _lung_focus(focus: dict[str, Any] | None) -> Finding:
    if focus is None:
        return Finding("not run", note="It needs lung masks and Grad-CAM.")
    status = _over(focus["lift"], USEFUL_LIFT, focus["scored"] / len(focus["lift"].per_seed))
    if status == "pass" and not focus["share_over_other_film"].low > 0:
        return Finding("inconclusive", focus["lift"], 1, "Another film's map covers the lungs about as well.")
    return Finding(status, focus["lift"], 1)


def _owed_to_the_image(row: dict[str, Any], quality: dict[str, Any]) -> bool:
    """Methods that multiply by the image agree even for a model that has learned nothing."""
    shuffled = quality.get("shuffled_correlation")
    if shuffled is None or shuffled["maps"] < FEWEST_SHUFFLED:
        return False
    return row["rank_correlation"].value - shuffled["mean"] <= USEFUL_AGREEMENT * (1 - shuffled["mean"])


def _twin_agreement(rows: list[dict[str, Any]], quality: dict[str, Any]) -> Finding:
    if not rows:
        return Finding("not run", note="It needs maps from two or more twins.")
    findings = []
    for row in [row for row in rows if row["films"] >= FEWEST_FILMS] or rows:
        estimate = row["agreement_beyond_chance"]
        status = _over(estimate, USEFUL_AGREEMENT, row["films"]) if row["twins"] > 2 else "inconclusive"
        note = f"By {METHOD_NAMES[row['method']]}."
        if status == "pass" and _owed_to_the_image(row, quality[row["method"]]):
            status, note = "inconclusive", f"{note} A model with shuffled weights agrees nearly as well."
        findings.append(Finding(status, estimate, 0, note))
    return min(findings, key=lambda each: (WORST_FIRST.index(each.status), each.estimate.value))
