"""What a small study does not reach, on the device that DEVICE names. `test_devices.py` runs this file.

The stand-in stays for the life of a process, so these tests need one of their own.
"""

import os
from contextlib import contextmanager

import cues
import numpy as np
import pytest
import torch
from torch import nn

from overread.data.phantoms import draw_phantom
from overread.devices import full_precision, rows_of, to_device
from overread.edits import patterns
from overread.edits.objects import without_objects
from overread.edits.scrambling import scrambled
from overread.edits.style import reframing, restyling
from overread.models.catalogue import build_model, make_blueprint
from overread.runtime import Runtime
from overread.settings.recipe import Augmentation, Recipe
from overread.streams import stream
from overread.training.augment import augment
from overread.training.trainer import Examples, Trainer

IS_STAND_IN = os.environ["DEVICE"] == "standin"
if IS_STAND_IN:
    from stand_in_device import DEVICE, traffic
else:
    DEVICE = torch.device("cuda", 0)


@contextmanager
def waiting(times):
    if IS_STAND_IN:
        torch.ones(1, device=DEVICE).neg()  # so that work is queued
        before = traffic.by_job[traffic.job]["waits"]
        yield
        assert traffic.by_job[traffic.job]["waits"] - before == times
    else:
        torch.cuda.set_sync_debug_mode("default" if times else "error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.fixture(scope="module")
def chests():
    drawn = [draw_phantom(stream("device", each), 64, opacity=False, marker=False) for each in range(80)]
    films, masks = (torch.tensor(np.stack(each)) for each in zip(*drawn, strict=True))
    return films[:, None].float(), masks.bool()


@full_precision()
def assert_alike(edit, *tensors, waits=0):
    there = [to_device(each, DEVICE) for each in tensors]
    with waiting(waits):
        found = edit(*there)
    expected = edit(*tensors)
    assert found.device == DEVICE
    assert (expected - tensors[0]).abs().max() > 0.01
    assert (found.cpu() - expected).abs().mean() < 1e-4


@pytest.mark.skipif(not IS_STAND_IN, reason="It tests the stand-in.")
@pytest.mark.parametrize(
    "careless",
    [
        lambda values: values.sum().item(),
        lambda values: values.cpu(),
        lambda values: values[values > 0],
        lambda values: values[np.array([0, 1])],
        lambda values: values.new_tensor([1.0, 2.0]),
        lambda values: torch.ones(2).to(DEVICE),
    ],
)
def test_the_usual_ways_to_wait_are_counted(careless):
    values = torch.ones(4, device=DEVICE)
    with waiting(1):
        careless(values)


def test_a_tensor_left_on_the_cpu_is_refused():
    with pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device=DEVICE) + torch.ones(2)


@pytest.mark.parametrize("cue", ["gamma", "vignette", "blur", "grid"])
def test_a_style_is_redrawn_as_on_the_cpu(chests, cue):
    films, masks = chests
    cued = cues.CUES[cue](films[:40], masks[:40], 1, stream(cue))
    assert_alike(restyling(cued, masks[:40], films[40:], masks[40:]), cued)


@pytest.mark.parametrize("fit", [patterns.fit_fixed, patterns.fit_regular, patterns.fit_narrow])
def test_a_pattern_is_taken_out_as_on_the_cpu(chests, fit):
    films, masks = chests
    lined = films[:40] + 0.05 * torch.sin(torch.arange(64) * 2 * np.pi * 26 / 64)
    assert_alike(fit(lined, masks[:40], films[40:], masks[40:]), lined)


def test_framing_objects_and_augmentation_are_as_on_the_cpu(chests):
    films, masks = chests
    assert_alike(reframing(films, masks, films, masks.roll(5, 2)), films)
    assert_alike(without_objects, cues.clip(films, masks, 1, stream("clip")), masks)
    assert_alike(lambda each: augment(each, list(map(str, range(80))), Augmentation()), films)


def test_scrambling_is_as_on_the_cpu_and_waits_only_for_the_jpeg_codec(chests):
    def edit(films, masks):
        return scrambled(films, masks, films.flip(0), masks.flip(0), [stream(each) for each in range(16)])

    assert_alike(edit, *(each[:16] for each in chests), waits=1)


def trainer_of(arch):
    blueprint = make_blueprint(arch, tuple("abc"), 16, 0, 4)
    model = build_model(blueprint).to(DEVICE)
    inputs = torch.randn(12, len(blueprint.mean), 16, 16, generator=torch.Generator().manual_seed(0))
    inputs = to_device(inputs, DEVICE)
    examples = Examples(lambda rows: rows_of(inputs, rows), to_device(torch.arange(12) % 3, DEVICE))
    return Trainer(model, Recipe(batch_size=12, learning_rate=0.01), 0, 0, Runtime(DEVICE)), examples


@pytest.mark.parametrize("arch", ["cnn", "gabornet", "adp", "hyper-ensemble", "vote-test_resnet"])
def test_a_training_step_never_waits(arch):
    trainer, examples = trainer_of(arch)
    rows = np.arange(12)
    before = [each.detach().clone() for each in trainer.model.parameters()]
    with waiting(0):
        trainer._step(lambda: trainer._loss(examples, rows, examples.fetch(rows), None, 0.5))
    assert not all(map(torch.equal, before, trainer.model.parameters()))


def test_a_training_batch_that_does_not_fit_stays_whole(monkeypatch):
    roomy, examples = trainer_of("cnn")
    roomy.run_epoch(examples, examples)
    cramped, _ = trainer_of("cnn")
    forward = nn.Conv2d.forward

    def full_at_first(layer, inputs):
        if not cramped.spills:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return forward(layer, inputs)

    monkeypatch.setattr(nn.Conv2d, "forward", full_at_first)
    cramped.run_epoch(examples, examples)
    assert cramped.validation_loss == pytest.approx(roomy.validation_loss, rel=1e-3)
