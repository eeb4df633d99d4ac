"""Other labels as suspects, and the chance of a false failure among many findings."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import overread as ov
from overread.checks import accuracy, other_findings, requirements
from overread.checks.check import Need
from overread.checks.judging import USEFUL_AUC, Caveats
from overread.data.listing import FINDING
from overread.evidence.other_findings import other_labels
from overread.evidence.scores import Scores
from overread.evidence.thresholds import Threshold
from overread.measures.delong import auc
from overread.measures.family import widened
from overread.measures.intervals import TAIL
from overread.runfolder.folder import RunFolder
from overread.runfolder.summaries import Accuracy
from overread.settings.evidence import OperatingSettings
from overread.verdict.gate import failures, unsettled

FILMS = 3000


def chests(seed=0):
    """Most pneumothoraces have a drain and an effusion. A tenth of the labels for it are missed."""
    draws = np.random.default_rng(seed)
    truly = draws.random(FILMS) < 0.15
    drain = draws.random(FILMS) < np.where(truly, 0.7, 0.08)
    effusion = draws.random(FILMS) < np.where(truly, 0.6, 0.15)
    labels = {"Pneumothorax": truly & (draws.random(FILMS) < 0.9), "Drain": drain, "Effusion": effusion}
    labels["Mass"] = draws.random(FILMS) < 0.2
    return pd.DataFrame(labels), truly, draws.normal(size=FILMS)


def judged(labels, score, **changes):
    table = labels.astype(float).add_prefix(FINDING).assign(group=np.arange(FILMS))
    table = table[["group"]].join(other_labels(table, "Pneumothorax"))
    truth = labels[["Pneumothorax"]].to_numpy(float)
    scores = Scores(np.asarray(score, float)[:, None], truth, table, ("No Pneumothorax", "Pneumothorax"))
    scores = replace(scores, **{"threshold": Threshold(1, "user")} | changes)
    finding = other_findings.judge(other_findings.measure([scores], OperatingSettings()), Caveats(400))
    return finding.status, finding.cause


def test_an_honest_output_passes_though_its_finding_comes_with_others_that_look_a_little_like_it():
    labels, truly, noise = chests()
    assert judged(labels, 2 * truly + noise) == ("pass", None)
    assert judged(labels, 2 * truly + 0.8 * labels["Effusion"] + noise) == ("pass", None)


def test_an_output_that_reads_a_companion_or_any_disease_is_named_for_it():
    labels, truly, noise = chests()
    assert judged(labels, 0.5 * truly + 2 * labels["Drain"] + noise) == ("fail", "Drain")
    any_disease = labels.drop(columns="Drain").any(axis=1)
    assert judged(labels, 3 * any_disease + noise) == ("fail", "any disease")
    assert judged(labels, noise)[0] == "inconclusive"  # which is for the check of its AUC to name


@pytest.mark.parametrize(
    ("threshold", "status"), [(1.1, "fail"), (-0.5, "inconclusive"), (2.0, "inconclusive"), (2.5, "pass")]
)
def test_an_output_that_ranks_well_is_still_judged_by_the_otherwise_sick_that_it_flags(
    tmp_path, threshold, status
):
    labels, _, noise = chests()
    sick = labels["Effusion"] | labels["Mass"]
    score = np.select([labels["Pneumothorax"], sick], [3, 2], -0.5) + noise
    table = labels.astype(int).assign(film=np.arange(FILMS), patient=np.arange(FILMS))
    table.to_csv(tmp_path / "labels.csv", index=False)
    table[["film"]].assign(Pneumothorax=score).to_csv(tmp_path / "scores.csv", index=False)
    ov.audit(
        tmp_path / "scores.csv",
        data=tmp_path / "labels.csv",
        out=tmp_path / "run",
        finding="Pneumothorax",
        threshold=threshold,
    )
    (found,) = RunFolder(tmp_path / "run").read_results().candidates
    assert found.other_findings.against_sick.low > 0.7
    counted = (score >= threshold)[sick & ~labels["Pneumothorax"]].mean()
    assert found.other_findings.sick_flagged.value == pytest.approx(counted)
    assert found.findings["other_findings"].status == status


@pytest.mark.parametrize(("otherwise_sick", "status"), [(0.8, "fail"), (0.2, "not run")])
def test_calls_alone_can_fail_by_the_otherwise_sick_that_they_flag_but_never_pass(otherwise_sick, status):
    labels, _, _ = chests()
    chance = np.select(
        [labels["Pneumothorax"], labels["Effusion"] | labels["Mass"]], [0.9, otherwise_sick], 0.1
    )
    calls = np.random.default_rng(1).random(FILMS) < chance
    assert judged(labels, calls, kind="calls", threshold=Threshold(0.5, "calls"))[0] == status


def test_a_label_that_few_patients_hold_is_counted_as_sickness_but_never_named():
    table = pd.DataFrame({FINDING + "Mass": 0.0, FINDING + "seen by Dr Ames": np.arange(50) < 3})
    found = other_labels(table.astype(float).assign(group=np.arange(50)), "Mass")
    assert list(found) == ["other disease"] and found["other disease"].sum() == 3


@pytest.mark.parametrize("sick", [25, 400])
def test_a_widened_interval_is_near_the_one_that_is_measured_at_that_level(sick):
    positive = np.arange(1000) < sick
    arguments = (np.random.default_rng(0).normal(0.5 * positive), positive, np.arange(1000))
    exact = auc(*arguments, TAIL / 14)
    assert widened(auc(*arguments), 14).high == pytest.approx(
        exact.high, abs=0.1 * (exact.high - exact.value)
    )


def test_fourteen_findings_at_the_bar_fail_by_chance_about_as_seldom_as_one_and_none_becomes_a_pass():
    draws = np.random.default_rng(0)
    positive = np.arange(200) < 60
    statuses = {1: [], 14: []}
    for _ in range(100 * 14):
        measured = auc(draws.normal(2**0.5 * ndtri(USEFUL_AUC) * positive), positive, np.arange(200))
        for family, found in statuses.items():
            summary = Accuracy.model_construct(auc=measured)
            found.append(accuracy.CHECK.finding_of(summary, Caveats(60, family=family), set(Need)).status)
    alone, together = (np.reshape(each, (100, 14)) for each in statuses.values())
    assert (alone == "fail").any(axis=1).mean() > 0.15
    assert (together == "fail").any(axis=1).mean() <= 0.05
    assert ((alone == "pass") == (together == "pass")).all()


@pytest.mark.parametrize(("found", "status"), [(83, "inconclusive"), (70, "fail")])
def test_a_missed_requirement_needs_more_evidence_among_many(found, status):
    positive = np.arange(200) < 100
    values = (np.arange(200) < found).astype(float)[:, None]
    table = pd.DataFrame({"group": np.arange(200)})
    scores = Scores(
        values, positive[:, None] * 1.0, table, ("well", "sick"), "calls", Threshold(0.5, "calls")
    )
    summary = requirements.measure([scores], OperatingSettings(require="sensitivity>=0.9"))
    alone, among = (
        requirements.CHECK.finding_of(summary, Caveats(100, family=family), set(Need)) for family in (1, 14)
    )
    assert (alone.status, among.status) == ("fail", status)


def test_a_failure_that_is_held_back_still_shuts_the_gate_and_a_second_audit_leaves_nothing(tmp_path):
    """Of 100 women with each finding 80 are found, and of 100 men 94. That fails alone, but only just."""
    number = np.arange(800)
    sick = number % 400 < 100
    women = number < 400
    score = np.where(sick & (number % 400 < np.where(women, 80, 94)), 0.9, 0.1) + number % 7 / 100
    names = ["Mass", "Nodule", "Edema", "Fibrosis", "Hernia", "Effusion", "Emphysema", "Pneumonia"]
    table = pd.DataFrame({"id": number, "patient": number, "sex": np.where(women, "F", "M")})
    table.assign(**dict.fromkeys(names, sick * 1), **{f"prob_{name}": score for name in names}).to_csv(
        tmp_path / "scores.csv", index=False
    )

    def audit(finding, out):
        options = {"threshold": 0.5, "require": "sensitivity>=0.7", "progress": False}
        ov.audit(tmp_path / "scores.csv", out=tmp_path / out, finding=finding, **options)
        return RunFolder(tmp_path / out).read_results()

    assert "behind" in failures(audit("Mass", "alone"))[0]
    together = audit("all", "all")
    assert not failures(together) and len(unsettled(together)) == 8
    assert "8 not settled" in (tmp_path / "all/report.html").read_text()
    assert "Every film without the finding is a healthy one" in (tmp_path / "all/model-card.md").read_text()

    compared = ov.compare(tmp_path / "all", tmp_path / "all", tmp_path / "same", finding="mass, Edema")
    assert [each["finding"] for each in compared["labels"]] == ["Mass", "Edema"]
    audit("Mass,Edema", "all")
    left = [json.loads(path.read_text()) for path in (tmp_path / "all/findings").rglob("results.json")]
    assert sorted(each["data"]["positive"] for each in left) == ["Edema", "Mass"]
