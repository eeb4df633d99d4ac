"""The batch size: where it comes from, what happens when it is too large, and that no figure rests on it."""

import json

import pandas as pd
import pytest
import torch
from torch import nn

import overread as ov
from overread import runtime
from overread.runtime import Runtime
from overread.settings.spec import load_spec
from overread.training.grid import grid_of

FILM = torch.empty(1, 3, 224, 224)


def with_room_for(monkeypatch, films):
    """Every convolution runs out of memory on more films than that. Gives the sizes that were refused."""
    refused = []
    forward = nn.Conv2d.forward

    def cramped(layer, inputs):
        if isinstance(inputs, torch.Tensor) and len(inputs) > films and layer.in_channels == 3:
            refused.append(len(inputs))
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return forward(layer, inputs)

    monkeypatch.setattr(nn.Conv2d, "forward", cramped)
    return refused


@pytest.mark.parametrize(("gigabytes", "films"), [(0.1, 1), (3.1, 10), (78, 256)])
def test_a_gpus_batch_follows_its_free_memory_and_is_decided_once(monkeypatch, gigabytes, films):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (int(gigabytes * 1e9), int(80e9)))
    on_gpu = Runtime(torch.device("cuda"))
    assert on_gpu.batch_size(FILM) == films
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))
    assert on_gpu.batch_size(FILM) == films


def test_a_batch_that_does_not_fit_is_halved_and_stays_so():
    def work(part):
        if part.stop - part.start > 3:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return list(range(11))[part]

    cramped = Runtime()
    cramped.values_per_batch = 8 * FILM.numel()
    assert list(cramped.in_batches(work, 11, FILM)) == [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9], [10]]
    assert cramped.batch_size(FILM) == 2


def test_another_error_is_not_taken_for_a_full_device():
    tried = []

    def work(part):
        tried.append(part)
        raise RuntimeError("shapes cannot be multiplied")

    with pytest.raises(RuntimeError, match="shapes"):
        list(Runtime().in_batches(work, 11, FILM))
    assert len(tried) == 1


@pytest.mark.parametrize(
    "explain",
    [
        lambda model, inputs: ov.grad_cam(model, inputs),
        lambda model, inputs: ov.deep_shap(model, inputs[:2], inputs[2:]),
        lambda model, inputs: ov.gradient_shap(model, inputs[:2], inputs[2:], samples=9),
        lambda model, inputs: ov.integrated_gradients(model, inputs[:2], 0, steps=9, tolerance=1e-3),
    ],
)
def test_an_explainer_that_runs_out_of_memory_gives_the_same_maps(monkeypatch, explain):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    )
    inputs = torch.randn(9, 3, 8, 8)
    roomy = explain(model, inputs)
    refused = with_room_for(monkeypatch, 2)
    torch.testing.assert_close(explain(model, inputs).values, roomy.values)
    assert refused


def test_an_audit_that_runs_out_of_memory_gives_the_same_figures(
    cli, finished, phantoms, tmp_path, monkeypatch, no_report
):
    def audited(out):
        weights = finished / "weights/test_resnet-full-seed0.safetensors"
        given = ["--masks", phantoms / "masks", "--set", "explain.films_per_class=0"]
        cli("audit", weights, "--data", phantoms / "films", "--out", out, *given)
        findings = json.loads((out / "results.json").read_text())["candidates"][0]["findings"]
        tables = [pd.read_csv(out / f"tables/{name}.csv") for name in ("predictions", "swap", "focus")]
        return {name: each["status"] for name, each in findings.items()}, tables

    statuses, tables = audited(tmp_path / "roomy")
    refused = with_room_for(monkeypatch, 5)
    cramped_statuses, cramped_tables = audited(tmp_path / "cramped")
    assert refused
    assert cramped_statuses == statuses
    for cramped, roomy in zip(cramped_tables, tables, strict=True):
        pd.testing.assert_frame_equal(cramped, roomy, atol=1e-4)


@pytest.mark.parametrize(
    ("arch", "given", "expected"),
    [
        ("resnet18", {}, True),
        ("cnn", {}, True),
        ("mobilenetv3_small_100", {}, False),
        ("resnet18", {"bfloat16": False}, False),
    ],
)
def test_a_cpu_trains_in_bfloat16_where_that_is_faster(monkeypatch, arch, given, expected):
    (recipes,) = grid_of(load_spec(flags={"arch": [arch], "depth": ["full"], "training": given}), ("a", "b"))
    asked = recipes.repeats[0].recipe.bfloat16
    for has_it in (True, False):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda has_it=has_it: {"avx512_bf16": has_it})
        with runtime.ON_CPU.training_precision(asked):
            assert torch.is_autocast_enabled("cpu") == (expected and has_it)
