"""The parts of the GPU path that a CPU can run."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from overread.devices import read_ahead
from overread.training.recipe import Recipe
from overread.training.trainer import Examples, Trainer


def test_a_study_on_another_device_gives_the_cpus_results(finished, study_arguments, tmp_path):
    more = ["--depth", "partial", "--remedy", "none,swap", "--seeds", "1"]
    command = [sys.executable, Path(__file__).with_name("stand_in_device.py")]
    run = subprocess.run(
        [*command, *study_arguments(tmp_path / "run", *more)], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    there, here = (json.loads((out / "results.json").read_text()) for out in (tmp_path / "run", finished))
    assert there["software"]["device"] == "standin"

    def figures(candidate):
        shares = [focus["lung_share"]["per_seed"][0] for focus in candidate["focus"].values()]
        return [*candidate["runs"][0]["validation_loss"], *shares]

    assert figures(there["candidates"][0]) == pytest.approx(figures(here["candidates"][1]), abs=2e-3)


def test_the_next_batch_is_fetched_while_this_one_is_in_use():
    asked = [threading.Event() for _ in range(3)]

    def fetch(rows):
        asked[rows[0]].set()
        return rows[0]

    batches = read_ahead(fetch, np.arange(3)[:, None])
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
    monkeypatch.setattr("overread.training.trainer.mixed_precision", lambda device: torch.autocast("cpu"))
    mixed = trained()
    assert mixed.training_loss != exact.training_loss
    assert mixed.validation_loss == pytest.approx(exact.validation_loss, rel=0.02)
    assert mixed.validation_logits.dtype == torch.float32
