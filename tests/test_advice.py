"""Findings and the recommendation, on planted truths."""

import numpy as np
import pytest

from overread.measures.intervals import Estimate, Resampling
from overread.study.comparisons import compare, recommend
from overread.study.findings import findings_of

PATIENTS = Resampling(np.arange(100))


def advise(improving=(), unfit=(), seeds=3, **levels):
    rng = np.random.default_rng(0)
    replicates = {
        name: {
            measure: PATIENTS.mean(level + 0.01 * rng.normal(size=(seeds, 100)))
            for measure, level in zip(("auc", "lung_share"), pair, strict=True)
        }
        for name, pair in levels.items()
    }
    advice = recommend(list(levels), compare(replicates, set(improving), PATIENTS), set(unfit))
    return advice["verdict"], advice["candidate"]


def test_the_first_papers_case_recommends_partial():
    assert advise(frozen=(0.92, 0.45), partial=(0.96, 0.47), full=(0.961, 0.15)) == ("recommended", "partial")


def test_equal_depths_show_no_real_difference():
    assert advise(frozen=(0.95, 0.4), partial=(0.955, 0.41)) == ("no real difference", "frozen")


def test_a_run_still_improving_is_never_ranked_below_another_on_accuracy():
    levels = {"frozen": (0.90, 0.4), "full": (0.96, 0.4)}
    assert advise(**levels) == ("recommended", "full")
    assert advise(improving=["frozen"], **levels) == ("inconclusive", "full")


def test_lung_share_does_not_lift_a_trailing_model_over_the_one_it_trails():
    assert advise(improving=["frozen"], frozen=(0.80, 0.5), full=(0.96, 0.4)) == ("inconclusive", "full")


def test_two_seeds_settle_nothing():
    assert advise(seeds=2, frozen=(0.8, 0.2), full=(0.99, 0.6))[0] == "inconclusive"


def test_models_that_cannot_tell_the_classes_apart_are_not_recommended():
    assert advise(unfit=["frozen", "full"], frozen=(0.5, 0.4), full=(0.5, 0.4)) == ("none fit", None)


def around(value, reach=0.05):
    return Estimate(value, value - reach, value + reach, (value,))


@pytest.mark.parametrize(
    ("auc", "lift", "own_gain", "agreement", "films", "expected"),
    [
        (0.9, 1.5, 0.1, 0.8, 100, ["pass"] * 3),
        (0.55, 1.0, 0.1, 0.2, 100, ["fail"] * 3),
        (0.72, 1.5, 0.0, 0.52, 100, ["inconclusive"] * 3),
        (0.9, 1.5, 0.1, 0.8, 12, ["inconclusive"] * 3),
        (np.nan, np.nan, np.nan, np.nan, 100, ["inconclusive"] * 3),
    ],
)
def test_findings_follow_their_rules(auc, lift, own_gain, agreement, films, expected):
    twins = [
        {"method": "grad_cam", "twins": 3, "films": films, "agreement_beyond_chance": around(each)}
        for each in (0.9, agreement)
    ]
    focus = {"grad_cam": {"lift": around(lift), "scored": films, "share_over_other_film": around(own_gain)}}
    candidate = {"auc": around(auc), "still_improving": False, "focus": focus, "consistency": twins}
    assert [finding.status for finding in findings_of(candidate, films).values()] == expected
