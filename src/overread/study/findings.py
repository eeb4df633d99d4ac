"""Findings: one figure each, judged by a stated rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from overread.measures.intervals import UNDEFINED, Estimate
from overread.study.spec import METHOD_NAMES

USEFUL_AUC = 0.7
SHORTCUT_SHARE, HARMLESS_SHARE = 0.05, 0.1  # fixed on the development part of bench/planted
CHANGED_CALLS = 0.1
EXTERNAL_DROP = 0.1
USEFUL_RATE, RATE_DROP = 0.5, 0.15  # of sensitivity and specificity on the external films
ODD_SHARE = 0.01
USEFUL_LIFT = 1.1
USEFUL_AGREEMENT = 0.5
LEAKING_AUC, HARMLESS_AUC = 0.55, 0.6
FEWEST_PATIENTS, FEWEST_SHUFFLED = 20, 10
FEWEST_USABLE = 0.8  # of the masks
Status = Literal["pass", "fail", "inconclusive", "not run"]
WORST_FIRST = ("fail", "inconclusive", "pass")
# Nothing is recommended until these pass. The external finding counts only where there are external films.
DECIDING = ("discrimination", "shortcut", "external", "separation", "films")

RULES = {
    "discrimination": {
        "question": "Does it tell the classes apart?",
        "decides": "always",
        "figure": "ROC-AUC",
        "rule": f"Passes when the whole interval of every seed's AUC is above {USEFUL_AUC}, and fails when "
        f"that of most seeds is all below. A pass needs {FEWEST_PATIENTS} patients of each class, whom the "
        "model cannot have seen. A model that was still improving does not fail.",
    },
    "shortcut": {
        "question": "Does it ignore what lies outside the lungs?",
        "decides": "always",
        "figure": "Outside share",
        "rule": "The lung swap gives the share of the gap between the classes that follows what lies outside "
        f"the lungs. A model fails when its whole interval is further than {SHORTCUT_SHARE} from 0, on "
        f"either side. Otherwise it passes when the whole interval is within {HARMLESS_SHARE} of 0. A "
        "candidate fails if most of its seeds do, and passes if most do and none fails. It needs "
        f"{FEWEST_PATIENTS} patients of each class, and a pass needs usable masks for {FEWEST_USABLE:.0%} "
        "of the films. A model that was trained with lung masks must also pass on external films. It "
        "cannot see a cue inside the lungs.",
    },
    "handling": {
        "question": "Do its calls survive a change of file or contrast?",
        "decides": "never",
        "figure": "Calls changed",
        "rule": "Films are saved as JPEG, shrunk, and given less and more contrast. An edit passes when the "
        f"whole interval of the share of calls that it changes is below {CHANGED_CALLS} for every seed, and "
        "fails when it is all above for most. The finding is that of the worst edit.",
    },
    "external": {
        "question": "Does it hold up on the external films?",
        "decides": "if run",
        "figure": "External ROC-AUC",
        "rule": f"The external AUC must be above {USEFUL_AUC}, and within {EXTERNAL_DROP} of the test "
        "films'. Sensitivity and specificity there, at the study's own threshold, must be above "
        f"{USEFUL_RATE} and within {RATE_DROP} of the test films'. It passes when all those intervals are "
        "wholly on the good side for every seed, and fails when one is wholly on the bad side for most.",
    },
    "lung_focus": {
        "question": "Do its maps fall on the lungs more than chance?",
        "decides": "never",
        "figure": "Grad-CAM lift",
        "rule": f"Passes when the whole interval of the lift is above {USEFUL_LIFT} and a film's own map "
        "covers its lungs better than another film's map does. Fails when the whole interval is below "
        f"{USEFUL_LIFT}.",
    },
    "twin_agreement": {
        "question": "Would a retrained twin give the same reasons?",
        "decides": "never",
        "figure": "Twin agreement",
        "rule": "The rank correlation of twins' maps, rescaled so that maps of different films give 0 and "
        f"identical maps give 1. A method passes when its whole interval is above {USEFUL_AGREEMENT}, and "
        "fails when it is all below. The finding is that of the worst method and variation, among those "
        f"with {FEWEST_PATIENTS} patients or more. It needs three twins. Where {FEWEST_SHUFFLED} maps of a "
        f"model with shuffled weights were made, a pass must also be above {USEFUL_AGREEMENT} with theirs "
        "as 0.",
    },
}
DATA_RULES = {
    "separation": {
        "question": "Are the splits free of shared patients and pictures?",
        "decides": "always",
        "figure": "",
        "rule": "Fails when a patient, or a picture or its near duplicate, is in two of the given splits. A "
        "study leaves such films out of the earlier split, and so passes. Inconclusive when films name no "
        "patient.",
    },
    "films": {
        "question": "Do the films look like upright frontal chests?",
        "decides": "always",
        "figure": "",
        "rule": "A small network looks for films that are inverted, sideways, upside down or no frontal "
        "chest. Fails when it finds one. A study or audit scores none of them, and so passes, unless they "
        f"are over {ODD_SHARE:.0%} of a class.",
    },
    "headers": {
        "question": "Are the headers free of clues to the label?",
        "decides": "never",
        "figure": "",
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
    to_settle: str = ""  # what would, if it is inconclusive or did not run


@dataclass(frozen=True)
class Grounds:
    """What a model's figures rest on, and what is known against them."""

    patients: int  # of the rarest class of the test films
    usable_masks: float = 1
    doubt: Finding | None = None  # why the test films may flatter any model
    feeding_assumed: bool = False


def is_unsettled(key: str, status: str) -> bool:
    """Whether a deciding finding has neither passed nor failed."""
    return key in DECIDING and (status == "inconclusive" or (status == "not run" and key != "external"))


def findings_of(candidate: dict[str, Any], grounds: Grounds) -> dict[str, Finding]:
    external = _external(candidate["external"], grounds)
    return {
        "discrimination": _discrimination(candidate, grounds),
        "shortcut": _earned(_shortcut(candidate["probes"]), candidate["remedy"], external, grounds),
        "handling": _handling(candidate["probes"] and candidate["probes"]["detail"]),
        "external": external,
        "lung_focus": _lung_focus(candidate["focus"].get("grad_cam"), grounds),
        "twin_agreement": _twin_agreement(candidate["consistency"], candidate["quality"]),
    }


def _sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _in_doubt(finding: Finding, note: str, to_settle: str) -> Finding:
    """With a caveat, under which it cannot pass."""
    if finding.status == "pass":
        finding = replace(finding, status="inconclusive")
    to_settle = (
        _sentences(to_settle, finding.to_settle) if finding.status == "inconclusive" else finding.to_settle
    )
    return replace(finding, note=_sentences(finding.note, note), to_settle=to_settle)


def separation_finding(overlaps: dict[str, int], mended: bool) -> Finding:
    patients, pictures = overlaps["patients_across_splits"], overlaps["pictures_across_splits"]
    finding = Finding("pass")
    if patients + pictures:
        note = f"{patients:,} patients and {pictures:,} pictures are in two of the given splits."
        if not mended:
            return Finding("fail", note=note)
        finding = Finding("pass", note=f"{note} Their films were left out of the earlier split.")
    if unnamed := overlaps["films_without_patient"]:
        return _in_doubt(
            finding,
            f"{unnamed:,} images name no patient.",
            "Give a table with a patient column, or --patient-pattern, or --one-film-per-patient.",
        )
    return finding


def films_finding(odd: dict[str, int], largest_share: float, mended: bool) -> Finding:
    """`odd` counts the films by what is odd about them, and `largest_share` is theirs of any one class."""
    if not odd:
        return Finding("pass")
    note = f"Films that seem odd: {', '.join(f'{count:,} {kind}' for kind, count in odd.items())}."
    if mended and largest_share <= ODD_SHARE:
        return Finding("pass", note=f"{note} None of them is scored.")
    return Finding("fail", note=f"{note} tables/odd_films.csv lists them.")


def headers_finding(leaks: list[dict[str, Any]], patients: int) -> Finding:
    """`leaks` come most telling first."""
    if not leaks:
        return Finding("pass", note="No header or metadata field varies.")
    leaking = [leak for leak in leaks if _under(leak["auc"], LEAKING_AUC, patients) == "fail"]
    if leaking:
        fields = " and by ".join(leak["field"] for leak in leaking)
        return Finding("fail", leaking[0]["auc"], 0.5, f"The label is predicted by {fields}.")
    note = f"The most telling field is {leaks[0]['field']}."
    if all(_under(leak["auc"], HARMLESS_AUC, patients) == "pass" for leak in leaks):
        return Finding("pass", leaks[0]["auc"], 0.5, note)
    return Finding("inconclusive", leaks[0]["auc"], 0.5, note, _more_patients(patients, "patients"))


def _more_patients(patients: int, kind: str = "test patients") -> str:
    return f"It needs more {kind}: the rarest class has {patients:,}."


def _bounds(estimate: Estimate) -> Sequence[tuple[float, float]]:
    """A team deploys one model, so seeds are judged alone where they can be.

    Judged by their spread, a few errors in one seed could count for more than many errors in all.
    """
    return estimate.seed_bounds or [(estimate.low, estimate.high)]


def _over(estimate: Estimate, bar: float, patients: float) -> Status:
    return _judged([(low > bar, high < bar) for low, high in _bounds(estimate)], patients, estimate)


def _under(estimate: Estimate, bar: float, patients: float) -> Status:
    return _judged([(high < bar, low > bar) for low, high in _bounds(estimate)], patients, estimate)


def _judged(seeds: list[tuple[bool, bool]], patients: float, estimate: Estimate) -> Status:
    """From whether each seed passes, and whether it fails."""
    # The intervals of rates and areas hold at any size, so those can fail on few patients.
    if 2 * sum(fails for _, fails in seeds) > len(seeds) and (
        estimate.seed_bounds or patients >= FEWEST_PATIENTS
    ):
        return "fail"
    return "pass" if patients >= FEWEST_PATIENTS and all(passes for passes, _ in seeds) else "inconclusive"


def _discrimination(candidate: dict[str, Any], grounds: Grounds) -> Finding:
    auc = candidate["auc"]
    finding = Finding(_over(auc, USEFUL_AUC, grounds.patients), auc, 0.5)
    if finding.status == "fail" and candidate["still_improving"]:
        finding = Finding("inconclusive", auc, 0.5, "It was still improving.", "Raise training.epochs.")
    elif finding.status == "inconclusive":
        finding = replace(finding, to_settle=_more_patients(grounds.patients))
    if auc.high < 0.5:
        finding = replace(finding, note="It ranks the classes backwards. Check their order.")
    if grounds.feeding_assumed:
        finding = replace(
            finding, note=_sentences(finding.note, "Its preprocessing is not confirmed by --expect.")
        )
    if grounds.doubt:
        finding = _in_doubt(finding, grounds.doubt.note, grounds.doubt.to_settle)
    return finding


def shortcut_status(share: Estimate, couples: int) -> Status:
    if couples < FEWEST_PATIENTS:
        return "inconclusive"
    # A negative share is a shortcut too: one whose cue runs the other way in these films.
    if share.low > SHORTCUT_SHARE or share.high < -SHORTCUT_SHARE:
        return "fail"
    return "pass" if share.low > -HARMLESS_SHARE and share.high < HARMLESS_SHARE else "inconclusive"


def _shortcut(probes: dict[str, Any] | None) -> Finding:
    if probes is None:
        return Finding("not run", note="It needs usable lung masks, and probe.pairs above 0.")
    # A team deploys one model, and the error rates are those of one. So each seed is judged alone.
    seeds = [shortcut_status(each, probes["couples"]) for each in probes["by_seed"]]
    share, failing = probes["outside_share"], seeds.count("fail")
    status: Status = "fail" if 2 * failing > len(seeds) else "inconclusive"
    if 2 * seeds.count("pass") > len(seeds) and not failing:
        status = "pass"
    notes = [f"{failing} of {len(seeds)} seeds fail."] if failing and len(seeds) > 1 else []
    if probes["couples"] < FEWEST_PATIENTS:
        notes.append(f"There are only {probes['couples']} pairs of patients.")
    elif math.isnan(share.value):
        notes.append(f"{'A seed' if len(seeds) > 1 else 'It'} does not separate the classes.")
    elif failing and probes["detail"]:
        regions = probes["detail"]["regions"]
        sure = {name: abs(each.value) for name, each in regions.items() if each.low > 0 or each.high < 0}
        notes += [f"The largest part is in the {max(sure, key=sure.__getitem__)}."] if sure else []
    to_settle = ""
    if status == "inconclusive":
        to_settle = "Raise probe.pairs." if probes["capped"] else _more_patients(probes["couples"])
    return Finding(status, share, 0, " ".join(notes), to_settle)


def _with_masks_in_doubt(finding: Finding, grounds: Grounds) -> Finding:
    if grounds.usable_masks >= FEWEST_USABLE:
        return finding
    note = f"Only {grounds.usable_masks:.0%} of the test films have a usable mask."
    return _in_doubt(finding, note, "Give masks for the rest with --masks.")


def _earned(shortcut: Finding, remedy: str, external: Finding, grounds: Grounds) -> Finding:
    """A model that was taught to ignore the surroundings can still read a cue that reaches into the lungs."""
    if (
        shortcut.status in ("pass", "inconclusive")
        and remedy in ("swap", "rrr")
        and external.status != "pass"
    ):
        note = "It was trained to pass this very test, so it must also hold up on external films."
        to_settle = "Give films from another source with --external." if external.status == "not run" else ""
        shortcut = _in_doubt(shortcut, note, to_settle)
    return _with_masks_in_doubt(shortcut, grounds)


def _handling(detail: dict[str, Any] | None) -> Finding:
    if detail is None:
        return Finding("not run", note="It needs the lung swap's films and probe.detail_pairs above 0.")
    findings = [
        Finding(
            _under(each["calls_changed"], CHANGED_CALLS, detail["couples"]),
            each["calls_changed"],
            0,
            f"By {edit}.",
        )
        for edit, each in detail["handling"].items()
    ]
    return min(findings, key=lambda each: (WORST_FIRST.index(each.status), -each.estimate.value))


def _external(external: dict[str, Any] | None, grounds: Grounds) -> Finding:
    if external is None:
        return Finding("not run", note="It needs --external.")
    auc, drop, patients = external["auc"], external["auc_drop"], external["patients"]
    ranking = [_over(auc, USEFUL_AUC, patients), _under(drop, EXTERNAL_DROP, patients)]
    calling = [_over(rate, USEFUL_RATE, patients) for rate in external["rates"].values()]
    calling += [_under(each, RATE_DROP, patients) for each in external["rate_drops"].values()]
    status = min([*ranking, *calling], key=WORST_FIRST.index)
    rates = sorted(external["rates"].items(), key=lambda rate: rate[1].value)[:2]
    notes = [
        f"AUC is {abs(drop.value):.2f} {'below' if drop.value > 0 else 'above'} its own test films'.",
        f"There, {' and '.join(f'{name} is {rate.value:.0%}' for name, rate in rates)}.",
    ]
    if "fail" in calling and "fail" not in ranking:
        notes.append("Its threshold does not carry over.")
    to_settle = _more_patients(patients, "external patients") if status == "inconclusive" else ""
    finding = Finding(status, auc, 0.5, " ".join(notes), to_settle)
    if external["odd_films_scored"]:
        return _in_doubt(finding, "Some of them are odd.", "Leave external.odd_films at drop.")
    return finding


def _lung_focus(focus: dict[str, Any] | None, grounds: Grounds) -> Finding:
    if focus is None:
        return Finding("not run", note="It needs lung masks and Grad-CAM.")
    finding = Finding(_over(focus["lift"], USEFUL_LIFT, focus["patients"]), focus["lift"], 1)
    if finding.status == "pass" and not focus["share_over_other_film"].low > 0:
        finding = _in_doubt(finding, "Another film's map covers the lungs about as well.", "")
    return _with_masks_in_doubt(finding, grounds)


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
    for row in [row for row in rows if row["patients"] >= FEWEST_PATIENTS] or rows:
        estimate = row["agreement_beyond_chance"]
        status = _over(estimate, USEFUL_AGREEMENT, row["patients"]) if row["twins"] > 2 else "inconclusive"
        note = f"By {METHOD_NAMES[row['method']]}."
        if status == "pass" and _owed_to_the_image(row, quality[row["method"]]):
            status, note = "inconclusive", f"{note} A model with shuffled weights agrees nearly as well."
        findings.append(Finding(status, estimate, 0, note))
    return min(findings, key=lambda each: (WORST_FIRST.index(each.status), each.estimate.value))
