"""The GPU path: on a stand-in for a GPU, and on CUDA where there is one."""

import json
import os
import subprocess
import sys
import threading
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from packaging.requirements import Requirement
from torch import nn

import overread as ov
from overread import devices
from overread.devices import read_ahead
from overread.settings.recipe import Recipe
from overread.training.trainer import Examples, Trainer

HERE = Path(__file__).parent
DEVICES = ["standin", pytest.param("cuda", marks=pytest.mark.cuda)]


def run_on(device, arguments, folder):
    """The command's results and, on the stand-in, its traffic by job."""
    command = [HERE / "stand_in_device.py"] if device == "standin" else ["-m", "overread"]
    traffic = folder / "traffic.json"
    environment = os.environ | {"TRAFFIC": str(traffic)}
    run = subprocess.run(
        [sys.executable, *command, *arguments], capture_output=True, text=True, env=environment
    )
    assert run.returncode == 0, run.stderr
    results = json.loads((folder / "run/results.json").read_text())
    assert results["software"]["device"] == device
    counts = json.loads(traffic.read_text()) if device == "standin" else {}
    return results, {job: Counter(each) for job, each in counts.items()}


def test_a_study_on_another_device_gives_the_cpus_results(finished, study_arguments, tmp_path):
    more = ["--depth", "partial", "--remedy", "none,swap", "--seeds", "1"]
    there, traffic = run_on("standin", study_arguments(tmp_path / "run", *more), tmp_path)
    here = json.loads((finished / "results.json").read_text())

    def figures(candidate):
        shares = [focus["lung_share"]["per_seed"][0] for focus in candidate["focus"].values()]
        return [*candidate["runs"][0]["validation_loss"], *shares]

    assert figures(there["candidates"][0]) == pytest.approx(figures(here["candidates"][1]), abs=2e-3)
    assert 0 < traffic["epoch"]["waits"] <= 2 * 3  # at the end of each epoch, and at none of its four steps


@pytest.mark.parametrize("device", DEVICES)
def test_an_audit_gives_the_cpus_verdict_and_waits_once_a_batch(device, cli, finished, phantoms, tmp_path):
    def arguments(out):
        weights = finished / "weights/test_resnet-full-seed0.safetensors"
        given = ["--masks", phantoms / "masks", "--set", "explain.films_per_class=1"]
        return ["audit", weights, "--data", phantoms / "films", "--out", out, *given]

    there, traffic = run_on(device, arguments(tmp_path / "run"), tmp_path)
    cli(*arguments(tmp_path / "here"), "--set", "device=cpu")
    here = json.loads((tmp_path / "here/results.json").read_text())

    def statuses(results):
        return {name: each["status"] for name, each in results["candidates"][0]["findings"].items()}

    assert statuses(there) == statuses(here)
    theirs, ours = (pd.read_csv(tmp_path / name / "tables/predictions.csv") for name in ("run", "here"))
    assert theirs["p_opacity"].tolist() == pytest.approx(ours["p_opacity"].tolist(), abs=1e-3)
    if device == "standin":
        whole = sum(traffic.values(), Counter())
        assert 0 < whole["waits"] <= whole["batches"]
        for job in ("evaluate", "causes", "handling", "probe"):
            assert 0 < traffic[job]["waits"] <= traffic[job]["batches"], job
            assert traffic[job]["pictures sent as bytes"] > 10 * traffic[job]["pictures sent as floats"], job
        assert whole["pictures fetched as floats"] < whole["pictures sent as bytes"] / 10


@pytest.mark.parametrize("device", DEVICES)
def test_each_edit_and_loss_works_on_another_device(device):
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", HERE / "device_checks.py"]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"DEVICE": device})
    assert run.returncode == 0, run.stdout


def test_the_next_batch_is_fetched_while_this_one_is_in_use():
    asked = [threading.Event() for _ in range(3)]

    def fetch(rows):
        asked[rows[0]].set()
        return rows[0]

    batches = read_ahead(fetch, np.arange(3)[:, None], torch.device("cuda"))
    assert next(batches) == 0
    assert asked[1].wait(10)
    assert not asked[2].is_set()
    assert list(batches) == [1, 2]


@pytest.mark.parametrize("masks", [None, lambda rows: torch.tensor([1.0, 1, 0, 0])])
def test_mixed_precision_trains_as_float32_does_and_validates_in_float32(monkeypatch, masks):
    labels = torch.arange(64) % 2
    inputs = torch.randn(64, 4) + labels[:, None]
    examples = Examples(lambda rows: inputs[rows], labels, masks)

    def trained():
        torch.manual_seed(0)
        trainer = Trainer(nn.Linear(4, 2), Recipe(batch_size=8, learning_rate=0.01), 0, 0)
        trainer.run_epoch(examples, examples)
        return trainer

    exact = trained()
    monkeypatch.setattr("overread.runtime.Runtime.training_precision", lambda *_: torch.autocast("cpu"))
    mixed = trained()
    assert mixed.training_loss != exact.training_loss
    assert mixed.validation_loss == pytest.approx(exact.validation_loss, rel=0.02)
    assert mixed.validation_logits.dtype == torch.float32


def test_a_card_that_cannot_start_is_never_touched(monkeypatch):
    def too_old(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("get_rng_state", "manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, too_old)
    before = torch.get_rng_state()
    draws = []
    for _ in range(2):
        with devices.torch_stream("any"):
            draws.append(torch.rand(1))
    assert draws[0] == draws[1]
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(("behaviour", "chosen"), [("right", "mps"), ("wrong", "cpu"), ("aborts", "cpu")])
def test_auto_takes_a_gpu_only_if_it_agrees_with_the_cpu(monkeypatch, behaviour, chosen):
    step = devices._training_step

    def faked(device):
        found = step(devices.CPU)
        if device.type == "cpu" or behaviour == "right":
            return found
        if behaviour == "aborts":
            raise RuntimeError("no kernel image is available")
        return [*found[:-1], 1.05 * found[-1]]

    monkeypatch.setattr(devices, "_training_step", faked)
    monkeypatch.setattr(devices, "_is_present", lambda kind: kind != "cuda")
    monkeypatch.setattr(devices, "_is_sound", devices._is_sound.__wrapped__)
    assert devices.choose_device().type == chosen


LOW_PRECISION = """
import torch, overread as ov
b = torch.backends
{setting}
def switches():
    return [each.fp32_precision for each in (b.cuda.matmul, b.cudnn.conv, b.mkldnn.matmul, b.mkldnn.conv)]
class Model(torch.nn.Linear):
    def forward(self, inputs):
        assert switches() == ["ieee"] * 4 and not b.cuda.matmul.allow_tf32 and not b.cudnn.allow_tf32
        return super().forward(inputs)
before, model, inputs = switches(), Model(3, 2), torch.ones(1, 3)
ov.infidelity(model, inputs, ov.integrated_gradients(model, inputs, 0 * inputs))
assert switches() == before
"""


@pytest.mark.parametrize(
    "setting",
    [
        "torch.set_float32_matmul_precision('medium')",
        "b.cuda.matmul.fp32_precision = 'tf32'; b.cudnn.conv.fp32_precision = 'ieee'",
    ],
)
def test_a_callers_tf32_is_off_inside_and_back_after(setting):
    run = subprocess.run(
        [sys.executable, "-c", LOW_PRECISION.format(setting=setting)], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


def test_running_out_of_memory_is_a_clear_error(cli, study_arguments, tmp_path, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(Trainer, "run_epoch", full)
    assert "Lower training.batch_size" in cli(*study_arguments(tmp_path / "run"), status=1)
    monkeypatch.setattr(nn.Linear, "forward", full)
    with pytest.raises(RuntimeError, match="ran out of memory"):
        ov.integrated_gradients(nn.Linear(3, 2), torch.ones(1, 3), torch.zeros(3))


def test_a_narrow_code_page_changes_no_exit_status(finished_copy):
    results = json.loads((finished_copy / "results.json").read_text())
    results["recommendation"]["reasons"].append("−0.5 of 肺")
    (finished_copy / "results.json").write_text(json.dumps(results))
    command = [sys.executable, "-m", "overread", "report", finished_copy]
    run = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert run.returncode == 0, run.stderr
    assert b"-0.5 of \\u80ba" in run.stdout


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    root = Path(__file__).parents[1]
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    pins = dict(line.lower().split("==") for line in (root / "constraints.txt").read_text().split())
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    for needed in map(Requirement, project["dependencies"] + extras):
        assert needed.name == "overread" or pins[needed.name] in needed.specifier
