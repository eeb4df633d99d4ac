"""Probes, remedies, the external set and --strict, in one study of phantoms with a corner marker."""

import json
import shutil
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch import nn

import overread as ov
from overread.compute.cost import estimate_cost
from overread.data.phantoms import write_phantoms
from overread.edits.swap import blend, widened
from overread.report.answer import reliance
from overread.runfolder.folder import RunFolder
from overread.runfolder.results import CandidateResults
from overread.runtime import ON_CPU
from overread.settings.recipe import Recipe
from overread.settings.spec import load_spec, parse_assignments
from overread.training.losses import wrong_reasons
from overread.training.trainer import Examples, Trainer
from overread.workflows.steps.sources import Sources
from overread.workflows.study import plan_study

SETTINGS = [
    "training.epochs=6",
    "training.learning_rate=2e-3",
    "training.flip=false",
    "probe.pairs=30",
    "probe.detail_pairs=20",
    "explain.films_per_class=1",
    "explain.quality_films=1",
    "explain.quality_draws=1",
]


def read_films(root, paths):
    return torch.from_numpy(np.stack([ov.read_image(root / path) for path in paths]))[:, None]


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    root = tmp_path_factory.mktemp("marked")
    write_phantoms(root / "films", root / "masks", {"train": 96, "val": 40, "test": 60}, 64)
    write_phantoms(root / "other", root / "other-masks", {"testing": 40}, 64)
    (root / "other/testing/normal").rename(root / "other/testing/clear")
    # Two films of one patient, of which one is a training film saved again.
    (root / "other/testing/opacity/testing-0001.png").rename(
        root / "other/testing/opacity/person1_virus_1.png"
    )
    leaked = Image.open(root / "films/train/opacity/train-0001.png")
    leaked.resize((128, 128), Image.Resampling.BICUBIC).save(
        root / "other/testing/opacity/person1_virus_2.png"
    )
    return root


@pytest.fixture(scope="module")
def arguments(marked, phantoms):
    def words(*more, out=marked / "run", masks=marked / "masks"):
        settings = [word for setting in SETTINGS for word in ("--set", setting)]
        common = ["--config", phantoms / "tiny.toml", "--depth", "partial", "--seeds", "1", *settings]
        return ["study", marked / "films", "--out", out, "--masks", masks, *common, *more]

    return words


@pytest.fixture(scope="module")
def results(cli, marked, arguments):
    cli(*arguments("--remedy", "none,swap,rrr,consensus", "--external", marked / "other"))
    return json.loads((marked / "run/results.json").read_text())


@pytest.fixture(scope="module")
def by_remedy(results):
    return {each["remedy"]: each for each in results["candidates"]}


def test_the_marker_is_caught_located_and_cured(results, by_remedy):
    plain = by_remedy["none"]
    cured = by_remedy["swap"]
    assert plain["findings"]["shortcut"]["status"] == "fail"
    assert "corners" in reliance(CandidateResults.model_validate(plain))
    assert plain["probes"]["detail"]["lungs_removed_auc"]["value"] > 0.8
    assert abs(cured["probes"]["outside_share"]["value"]) < 0.1
    assert cured["auc"]["value"] > 0.8
    assert results["recommendation"]["candidate"] != plain["name"]


@pytest.mark.parametrize("remedy", ["none", "rrr", "consensus"])
def test_the_share_is_what_the_published_weights_give(marked, by_remedy, remedy):
    run = by_remedy[remedy]["runs"][0]["name"]
    model, blueprint = ov.load_model(marked / f"run/weights/{run}.safetensors")
    paths = pd.read_csv(marked / "run/tables/films.csv").set_index("film")["path"]
    pairs = pd.read_csv(marked / "run/tables/swap.csv").query("run == @run")
    p, q = (read_films(marked / "films", paths[pairs[side]]) for side in "pq")
    masks = [
        read_films(marked / "masks", paths[pairs[side]].str.split("/").str[-1])[:, 0] > 0 for side in "pq"
    ]
    union = widened(masks[0] | masks[1])

    @torch.no_grad()
    def s(films):
        return model(blueprint.normalise(films)).diff().mean().item()

    outside = (s(p) - s(blend(p, q, union)) + s(blend(q, p, union)) - s(q)) / 2
    assert by_remedy[remedy]["probes"]["outside_share"]["value"] == pytest.approx(
        outside / (s(p) - s(q)), abs=1e-3
    )


def test_a_consensus_averages_its_members_logits_and_maps(marked, by_remedy):
    consensus, blueprint = ov.load_model(
        marked / "run/weights/test_resnet-partial-consensus-seed0.safetensors"
    )
    first, _ = ov.load_model(marked / "run/weights/test_resnet-partial-seed0.safetensors")
    paths = pd.read_csv(marked / "run/tables/films.csv").query("split == 'test'")["path"]
    inputs = blueprint.normalise(read_films(marked / "films", paths))
    masks = read_films(marked / "masks", paths.str.split("/").str[-1])[:, 0]
    with torch.no_grad():
        logits = torch.stack([member(inputs) for member in consensus.members])
        assert torch.equal(logits[0], first(inputs))
    assert len({float(each.sum()) for each in logits}) == 3
    maps = sum(ov.grad_cam(member, inputs, logits.mean(0).argmax(1)).values for member in consensus.members)
    focus = by_remedy["consensus"]["focus"]["grad_cam"]
    assert focus["lung_share"]["value"] == pytest.approx(np.nanmean(ov.lung_share(maps, masks)), abs=2e-3)
    assert by_remedy["consensus"]["quality"]["deep_shap"]["relative_residual"]["largest"] < 1e-3


def test_the_penalty_leaves_the_frozen_stages_as_they_were(marked, results):
    plain, penalised = (
        ov.load_model(marked / f"run/weights/test_resnet-partial{name}-seed0.safetensors")[0].state_dict()
        for name in ("", "-rrr")
    )
    for name in [name for name in plain if "num_batches" not in name]:
        assert torch.equal(plain[name], penalised[name]) != name.startswith(("layer4", "fc")), name


def test_the_penalty_of_a_linear_model_has_its_closed_form():
    model = nn.Linear(6, 2)
    inputs = torch.randn(5, 6, requires_grad=True)
    masks = torch.tensor([1.0, 1, 0, 0, 0, 1])
    slope = 1 - 2 * model(inputs).softmax(dim=1)[:, 1]
    expected = slope.square().mean() * model.weight.diff(dim=0)[0, 2:5].square().sum()
    assert wrong_reasons(model(inputs), inputs, masks).item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("arch", ["test_vit", "mobilenetv3_small_050"])
def test_the_penalty_trains_networks_with_attention_or_hard_sigmoids(arch):
    model = timm.create_model(arch, num_classes=2, **{"img_size": 32} if "vit" in arch else {})
    examples = Examples(
        lambda rows: torch.randn(len(rows), 3, 32, 32), torch.arange(8) % 2, lambda rows: torch.zeros(1)
    )
    trainer = Trainer(model, Recipe(batch_size=4), 0, 0)
    trainer.run_epoch(examples, examples)
    assert trainer.penalty_weight > 0


def test_the_penalty_moves_a_model_off_a_cue_and_resumes_exactly():
    labels = torch.arange(400) % 2
    inputs = torch.randn(400, 2) + 2 * (labels[:, None] - 0.5)
    recipe = Recipe(epochs=8, batch_size=16, learning_rate=0.05)

    def cue_weight(masks, interrupted=False):
        torch.manual_seed(0)
        examples = Examples(lambda rows: inputs[rows], labels, masks)
        trainer = Trainer(nn.Linear(2, 2), recipe, 0, 0)
        while not trainer.finished:
            trainer.run_epoch(examples, examples)
            if interrupted:
                state = trainer.state()
                trainer = Trainer(nn.Linear(2, 2), recipe, 0, 0)
                trainer.restore(state)
        kept, cue = trainer.model.weight.diff(dim=0)[0].tolist()
        return cue / kept

    def masks(rows):
        return torch.tensor([1.0, 0.0])

    assert cue_weight(masks) < cue_weight(None) / 2
    assert cue_weight(masks, interrupted=True) == cue_weight(masks)


def test_the_penalty_resumes_from_any_step_before_or_after_it_is_weighed(monkeypatch):
    inputs = torch.randn(64, 2)
    states = []
    examples = Examples(
        lambda rows: inputs[rows], torch.arange(64) % 2, lambda rows: torch.tensor([1.0, 0.0])
    )

    def fresh():
        return Trainer(nn.Sequential(nn.Dropout(), nn.Linear(2, 2)), Recipe(batch_size=8), 0, 0)

    monkeypatch.setattr("overread.training.trainer.SECONDS_AT_RISK", 0)
    straight = fresh()
    straight.run_epoch(examples, examples, checkpoint=lambda: states.append(deepcopy(straight.state())))
    assert {bool(state["history:penalty_weight"]) for state in states} == {False, True}
    for state in states:
        resumed = fresh()
        resumed.restore(state)
        resumed.run_epoch(examples, examples)
        torch.testing.assert_close(resumed.state(), straight.state(), rtol=0, atol=0)


def test_external_films_are_scored_less_those_that_the_study_used(marked, results, by_remedy):
    films = pd.read_csv(marked / "run/tables/external_films.csv")
    model, blueprint = ov.load_model(marked / "run/weights/test_resnet-partial-swap-seed0.safetensors")
    with torch.no_grad():
        scores = model(blueprint.normalise(read_films(marked / "other", films["path"]))).diff()[:, 0]
    cured = by_remedy["swap"]
    assert results["external_data"]["left_out"] == {"also in the study's data": 2}
    assert cured["external"]["auc"]["value"] == pytest.approx(
        roc_auc_score(films["label"] == "opacity", scores)
    )
    assert cured["external"]["auc_drop"]["value"] == pytest.approx(
        cured["auc"]["value"] - cured["external"]["auc"]["value"]
    )


def test_external_classes_are_never_matched_by_guess(cli, marked, arguments, tmp_path):
    other = shutil.copytree(marked / "other", tmp_path / "other")
    (other / "testing/opacity").rename(other / "testing/edema")
    words = arguments("--external", other, "--dry-run", out=tmp_path / "run")
    assert "external.positive" in cli(*words, status=2)
    assert "1 of 1 runs" in cli(*words, "--set", "external.positive=edema")


def test_strict_stops_for_a_shortcut_and_names_the_cure(cli, marked, arguments, results, tmp_path):
    out = shutil.copytree(marked / "run", tmp_path / "run")
    printed = cli(*arguments("--strict", out=out), status=3)
    assert "0 of 1 runs to train" in printed
    assert "Do not use “test_resnet-partial”: it relies on a shortcut" in printed
    assert f"overread train {marked / 'films'} --out trained --masks {marked / 'masks'}" in printed
    assert "It relies on what lies outside the lungs." in cli("report", out, "--strict", status=3)
    cli("report", out)
    assert not (out / "tables/external_predictions.csv").exists()


def test_a_remedy_is_refused_without_masks_for_the_training_films(cli, marked, arguments, tmp_path):
    masks = shutil.copytree(
        marked / "masks", tmp_path / "masks", ignore=shutil.ignore_patterns("train-00[1-9]*")
    )
    assert "10% have one" in cli(*arguments("--remedy", "swap", out=tmp_path / "run", masks=masks), status=2)
    assert "need a timm architecture" in cli(
        *arguments("--remedy", "swap", "--arch", "cnn", out=tmp_path / "run"), status=2
    )


def test_the_report_counts_the_training_films_that_a_remedy_left(cli, marked, arguments, tmp_path):
    masks = shutil.copytree(marked / "masks", tmp_path / "masks", ignore=shutil.ignore_patterns("train-000*"))
    least = ["--set=training.epochs=1", "--set=probe.pairs=0", "--set=explain.films_per_class=0"]
    cli(*arguments("--remedy", "swap", *least, out=tmp_path / "run", masks=masks))
    assert "The remedy left 10 of the training films" in (tmp_path / "run/report.html").read_text()


def test_the_estimate_counts_probes_of_runs_that_are_tested_already(marked, phantoms, results):
    def seconds(pairs):
        flags = {"depth": "partial", "seeds": 1} | parse_assignments([*SETTINGS, f"probe.pairs={pairs}"])
        spec = load_spec("quick", phantoms / "tiny.toml", flags)
        plan = plan_study(spec, Sources(marked / "films", marked / "masks"), RunFolder(marked / "run"))
        return estimate_cost(plan.tasks, ON_CPU, 64).seconds

    assert seconds(30) == 0 < seconds(25)


def test_a_sampled_external_set_numbers_its_sites_as_the_report_does(
    cli, marked, arguments, results, tmp_path
):
    paths = sorted((marked / "other").rglob("*.png"))
    sites = [f"ward {place % 7}" for place in range(len(paths))]
    table = pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths], "site": sites})
    table.to_csv(tmp_path / "other.csv")
    out = shutil.copytree(marked / "run", tmp_path / "run")
    cli(*arguments("--external", tmp_path / "other.csv", "--set=external.test_films=20", out=out))
    groups = json.loads((out / "results.json").read_text())["candidates"][0]["external"]["subgroups"]
    keyed = pd.read_csv(out / "tables/external_films.csv")["site"].value_counts().to_dict()
    assert {each["value"]: sum(each["per_class"]) for each in groups} == keyed
