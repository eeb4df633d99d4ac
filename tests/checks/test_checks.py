"""Each check on made-up arrays, with models whose reasons are known. Nothing is trained."""

import pkgutil
import re
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from overread import checks
from overread.checks import (
    accuracy,
    boxes,
    explanations,
    external,
    handling,
    leads,
    lung_focus,
    pixels,
    shortcut,
    surroundings,
    suspects,
    sway,
    target,
    twins,
)
from overread.checks.check import Need, stored_fields
from overread.checks.judging import Caveats
from overread.checks.table import CHECKS
from overread.classifier.classifiers import Candidate, Classifier
from overread.classifier.config import ModelConfig
from overread.data.framing import Framing
from overread.data.listing import Listing
from overread.evidence.exam import Exam
from overread.films.film_set import FilmSet
from overread.films.masks import Masks
from overread.gallery.pictures import Gallery
from overread.gallery.sway import panels as sway_panels
from overread.models.blueprint import Blueprint
from overread.runfolder.jobs import Store, job, run_call, stages, write_json
from overread.runtime import ON_CPU
from overread.settings.evidence import ExplainSettings, OperatingSettings, ProbeSettings

SIDE = 64
FILMS = 160
LUNGS, CORNER = np.zeros((2, SIDE, SIDE), bool)
LUNGS[20:44, 20:44] = CORNER[:8, :8] = True


def films_in(folder, name, corner_tells=True):
    """Sick films are brighter in the lungs and, if it tells, in the corner."""
    draws = np.random.default_rng(list(name.encode()))
    labels = np.arange(FILMS) % 2
    marked = labels if corner_tells else draws.permutation(labels)
    pixels = draws.uniform(90, 110, (FILMS, SIDE, SIDE))
    pixels[:, -4:] = np.linspace(0, 200, SIDE)  # so that the films span the greys, as real ones do
    pixels += 40 * (labels[:, None, None] * LUNGS + marked[:, None, None] * CORNER)
    np.save(folder / f"{name}.npy", pixels.astype(np.uint8))
    names = [f"{name}{index}" for index in range(FILMS)]
    table = pd.DataFrame({"digest": names, "film": names, "group": names, "target": labels, "posture": ""})
    table["boxes"] = [[(20 / SIDE, 20 / SIDE, 24 / SIDE, 24 / SIDE)]] * FILMS
    return FilmSet(table, ("well", "sick"), folder / f"{name}.npy")


@job("square-lungs", version=1)
def square_lungs(out, films):
    np.save(out / "masks.npy", np.repeat(LUNGS[None], len(films), axis=0))
    write_json(out / "faults.json", [""] * len(films))


class Brightness(nn.Module):
    """Calls a film sick by the mean of one region."""

    def __init__(self, region):
        super().__init__()
        self.region = torch.tensor(region)
        self.conv = nn.Conv2d(1, 1, 1, bias=False)
        self.relu = nn.ReLU()
        nn.init.constant_(self.conv.weight, 1 / region.mean())

    def forward(self, films):
        score = 20 * (self.relu(self.conv(films * self.region)).mean(dim=(2, 3)) - 120 / 255)
        return torch.cat([-score, score], dim=1)


class Steady(Brightness):
    """Measures against a grey of 120 that every film has, so that no exposure sways it."""

    def forward(self, films):
        return super().forward(films - films[:, :, -1:, 38:39] + 120 / 255)


def reading(name, region, kind=Brightness):
    blueprint = Blueprint(arch=name, classes=("well", "sick"), image_size=SIDE, mean=(0,), std=(1,))
    build = lambda: kind(region).eval()  # noqa: E731
    return Classifier(name, name, ModelConfig.of_blueprint(blueprint), ON_CPU, build, build)


HONEST = reading("honest", LUNGS)
STEADY = reading("steady", LUNGS, Steady)
CHEAT = reading("cheat", CORNER)


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exam")
    store = Store(folder / "jobs", folder / "scratch")
    validation = films_in(folder, "validation")
    explain = ExplainSettings(methods=["grad_cam"], films_per_class=0, permutations=1)

    def exam_on(films, **more):
        masks = Masks(square_lungs(store, films), films, "given")
        return Exam(
            store,
            [],
            films,
            masks,
            masks,
            validation,
            validation,
            films.table[[]],
            Listing(folder, films.table, arrays=films.pixels),
            Framing(SIDE),
            explain=explain,
            **more,
        )

    elsewhere = exam_on(films_in(folder, "other", corner_tells=False), probe=ProbeSettings(detail_pairs=0))
    return exam_on(films_in(folder, "test"), external=elsewhere)


def measured(check, exam, *models):
    """Only the check's own tasks are run, so it cannot lean on another's."""
    candidate = Candidate("it", list(models), {"retrain": list(models)})
    for calls in stages(check.tasks(exam, candidate)):
        for call in calls:
            run_call(call)
    return check.summary_of(exam, candidate)


def status(check, summary):
    return check.judge(summary, Caveats(FILMS // 2)).status


def test_every_check_in_the_package_has_its_row_in_the_table():
    modules = [
        import_module(f"overread.checks.{each.name}") for each in pkgutil.iter_modules(checks.__path__)
    ]
    assert sorted(each.CHECK.key for each in modules if hasattr(each, "CHECK")) == sorted(
        each.key for each in CHECKS
    )


def test_a_check_is_not_run_without_what_it_needs():
    finding = lung_focus.CHECK.finding_of(None, Caveats(100), {Need.SCORES, Need.FILMS, Need.CLASSIFIER})
    assert finding.status == "not run"
    assert "gradients" in finding.note


def test_summaries_take_their_documented_places(exam):
    placed = (handling.CHECK, surroundings.CHECK, shortcut.CHECK, lung_focus.CHECK, external.CHECK)
    fields = stored_fields((check, measured(check, exam, CHEAT)) for check in placed)
    probes = fields["probes"].model_dump()
    assert probes["outside_share"] == probes["causes"]["outside"]["share"]
    assert list(probes["detail"]["handling"]) == [each.name for each in handling.PROBES]
    assert fields["external"].probes.causes["outside"].share != fields["probes"].causes["outside"].share
    assert fields["external"].focus.lung_share.value == 0


def test_accuracy_is_that_of_the_regions_mean(exam):
    noise = np.roll(CORNER, -10, axis=(0, 1))
    good, chance = (measured(accuracy.CHECK, exam, each) for each in (HONEST, reading("noise", noise)))
    assert chance.auc.value == pytest.approx(
        roc_auc_score(exam.films.labels, exam.films.pixels[:, noise].mean(1)), abs=1e-3
    )
    assert good.confusion == [[[80, 0], [0, 80]]]
    assert [status(accuracy.CHECK, each) for each in (good, chance)] == [
        "pass",
        "fail",
    ]


@pytest.mark.parametrize(("model", "share", "expected"), [(STEADY, 0, "pass"), (CHEAT, 1, "fail")])
def test_the_outside_share_is_the_planted_one(exam, model, share, expected):
    summary = measured(shortcut.CHECK, exam, model)
    detail = measured(surroundings.CHECK, exam, model).detail
    assert summary.probes.outside_share.value == pytest.approx(share, abs=0.01)
    assert detail.regions["corners"].value == pytest.approx(share, abs=0.01)
    assert status(shortcut.CHECK, summary) == expected


def test_a_cue_that_both_classes_carry_fails_by_sway_and_is_pictured(exam):
    """On the external films, the corner is bright in half of each class."""

    class Swayed(Steady):
        def forward(self, films):
            corners = films[:, :, :8, :8].mean(dim=(2, 3)) - films[:, :, :8, -8:].mean(dim=(2, 3))
            return super().forward(films) + 16 * torch.cat([-corners, corners], dim=1)

    model = reading("swayed", LUNGS, Swayed)
    there = replace(exam.external, candidates=[Candidate("it", [model], {})])
    summary = measured(shortcut.CHECK, there, model)
    finding = shortcut.judge(summary, Caveats(FILMS // 2))
    assert (finding.status, finding.cause) == ("fail", "outside")
    assert "swayed by a patch from the upper left" in finding.note
    assert "fail" not in summary.probes.causes["outside"].statuses
    assert summary.probes.sway["outside"].size.value == pytest.approx(16 / 20, abs=0.12)
    assert measured(sway.CHECK, there, model).turned["objects"] == 0
    gallery = Gallery(there, may_hold_names=False)
    (row,) = sway_panels(gallery, [])["sway"]
    before, after = (gallery.arrays[cell["film"]] for cell in row.cells)
    scores = [re.search(r"score (?:over |under )?([\d.]+), called", each["caption"])[1] for each in row.cells]
    brightened = after[:8, :8].mean() - before[:8, :8].mean()
    assert before.shape == after.shape
    assert (float(scores[1]) - float(scores[0])) * brightened > 0
    assert gallery.arrays[row.cells[1]["changed"]][:8, :8].any()


def test_handling_fails_a_model_that_reads_contrast(exam):
    class Spread(Brightness):
        def forward(self, films):
            spread = films.std(dim=(2, 3))
            return torch.cat([0 * spread, spread - 0.1], dim=1)

    fragile = reading("fragile", LUNGS, Spread)
    in_full = replace(exam, probe=ProbeSettings(stop_early=False))
    summaries = [measured(handling.CHECK, in_full, each) for each in (HONEST, fragile)]
    assert [status(handling.CHECK, each) for each in summaries] == ["pass", "fail"]


def test_a_cheat_falls_to_chance_on_external_films(exam):
    honest, cheat = (measured(external.CHECK, exam, each) for each in (HONEST, CHEAT))
    assert (honest.external.auc_drop.value, cheat.external.auc_drop.value) == pytest.approx((0, 0.5), abs=0.1)
    assert [status(external.CHECK, each) for each in (honest, cheat)] == ["pass", "fail"]


def test_lung_focus_and_boxes_find_each_models_region(exam):
    honest, cheat = (measured(lung_focus.CHECK, exam, each) for each in (HONEST, CHEAT))
    assert honest.focus["grad_cam"].lift.value == pytest.approx(1 / LUNGS.mean(), rel=0.01)
    assert (cheat.focus["grad_cam"].lung_share.value, status(lung_focus.CHECK, cheat)) == (0, "fail")
    assert status(lung_focus.CHECK, honest) == "inconclusive"  # any film's map covers these lungs
    assert [measured(boxes.CHECK, exam, each).boxes.pointing.own.value for each in (HONEST, CHEAT)] == [1, 0]


def test_both_gradient_methods_explain_a_linear_model_exactly(exam):
    explain = ExplainSettings(
        methods=["integrated_gradients", "deep_shap"], films_per_class=3, steps=2, quality_films=0
    )
    summary = measured(explanations.CHECK, replace(exam, explain=explain), HONEST)
    assert summary.methods == explain.methods
    assert all(each["relative_residual"].median < 1e-3 for each in summary.quality.values())
    assert summary.method_agreement[0].rank_correlation.value > 0.95


def test_twins_agree_only_when_they_read_the_same_pixels(exam):
    halves = np.random.default_rng(0).integers(3, size=LUNGS.shape)
    alike = measured(twins.CHECK, exam, *(reading(f"same{seed}", LUNGS) for seed in range(3)))
    apart = measured(
        twins.CHECK, exam, *(reading(f"own{seed}", LUNGS & (halves == seed)) for seed in range(3))
    )
    assert (alike.twins.consistency[0].consistency, apart.twins.consistency[0].consistency) == (1, 0)
    assert [status(twins.CHECK, each) for each in (alike, apart)] == [
        "pass",
        "fail",
    ]


def test_the_baseline_reads_the_corner_and_never_the_lungs(exam):
    here, there = (measured(pixels.CHECK, each, HONEST).baseline for each in (exam, exam.external))
    assert (here["surroundings"].value, there["all"].value) == pytest.approx((1, 0.5), abs=0.12)
    assert [pixels.finding_of(each, exam.masks).status for each in (here, there)] == ["fail", "pass"]


def test_a_suspect_is_named_and_balanced_away(exam):
    """The corner is bright on one site's films. Here that site has three quarters of the sick."""
    films = exam.external.films
    bright = films.pixels[:, CORNER].mean(axis=1) > 120
    films = films[(bright == films.labels) | (np.arange(FILMS) % 6 < 2)]
    sites = pd.DataFrame({"site": np.where(bright, "ward", "clinic")}).loc[films.table.index]
    there = replace(exam.external, films=films, metadata=sites)
    honest, cheat = (measured(suspects.CHECK, there, each) for each in (HONEST, CHEAT))
    assert measured(accuracy.CHECK, there, CHEAT).auc.value > 0.68
    assert (cheat.suspects[0].value, cheat.suspects[0].follows.value) == ("ward", pytest.approx(1))
    assert (honest.suspects[0].balanced_auc.value, cheat.suspects[0].balanced_auc.value) == pytest.approx(
        (1, 0.5), abs=0.06
    )
    assert status(suspects.CHECK, cheat) == "fail" != status(suspects.CHECK, honest)


def test_a_cheats_errors_elsewhere_are_leads_and_an_honest_model_has_none(exam):
    honest, cheat = (measured(leads.CHECK, exam.external, each).leads for each in (HONEST, CHEAT))
    assert honest == []
    assert {(each.label, each.wrong.value > 0.9) for each in cheat} == {("well", True), ("sick", True)}


@pytest.mark.parametrize(("model", "fails"), [(HONEST, False), (CHEAT, True)])
def test_a_target_sensitivity_is_judged_on_films_that_did_not_choose_the_threshold(exam, model, fails):
    summary = measured(
        target.CHECK, replace(exam.external, operating=OperatingSettings(sensitivity=0.7)), model
    )
    assert (status(target.CHECK, summary) == "fail") == fails


@pytest.mark.parametrize(("column", "read"), [("", True), ("frontal", True), ("PA", False)])
def test_the_view_is_read_from_the_films_unless_a_column_gives_it(exam, monkeypatch, column, read):
    """Here the films with a bright corner are read as AP, and three are misread as children."""

    def reader(pixels):
        views = np.where(pixels[:, CORNER].mean(axis=1) > 120, "AP", "PA")
        return pd.DataFrame({"view": views, "age group": ["child"] * 3 + ["adult"] * (len(views) - 3)})

    monkeypatch.setattr("overread.screening.usual_suspects.read_suspects", reader)
    there = replace(exam.external, metadata=exam.external.metadata.assign(view=column))
    summary = measured(suspects.CHECK, there, CHEAT)
    assert [each.field for each in summary.suspects] == ["view, read from the film"] * read
    assert status(suspects.CHECK, summary) == ("fail" if read else "not run")
