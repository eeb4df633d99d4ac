"""The faster gradient of depthwise convolutions, against torch's own."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn

from overread.training.depthwise import FastDepthwise


def gradients(layer, images, mode, bfloat16):
    """Of a loss, and of a penalty on its gradient, as Right for the Right Reasons has."""
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16), mode:
        outputs = layer(images)
    wanted = [images, *layer.parameters()]
    first = torch.autograd.grad(outputs.float().sin().sum(), wanted, create_graph=True)
    return [outputs.float(), *first, *torch.autograd.grad(first[0].square().sum(), wanted)]


@pytest.mark.parametrize(("bfloat16", "error"), [(False, 1e-5), (True, 0.03)])
@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((3, 12, 9), {}),
        ((1, 2, 2), {"bias": False}),
        ((3, 12, 9), {"stride": 2}),
        ((3, 12, 9), {"padding": 1}),
        ((3, 12, 9), {"padding": "same"}),
        ((3, 12, 9), {"padding_mode": "reflect"}),
        ((3, 12, 9), {"groups": 4}),
        ((3, 12, 9), {"out_channels": 16}),
    ],
)
def test_first_and_second_gradients_are_torchs(size, options, bfloat16, error):
    torch.manual_seed(0)
    layer = nn.Conv2d(8, **{"out_channels": 8, "kernel_size": 7, "padding": 3, "groups": 8} | options)
    images = torch.randn(size[0], 8, *size[1:], requires_grad=True)
    ours, torchs = (gradients(layer, images, mode, bfloat16) for mode in (FastDepthwise(), nullcontext()))
    for found, expected in zip(ours, torchs, strict=True):
        assert found.shape == expected.shape
        assert (found - expected).norm() <= error * expected.norm()


def test_a_convnexts_convolution_takes_the_faster_way():
    with FastDepthwise():
        outputs = nn.Conv2d(8, 8, 7, padding=3, groups=8, bias=False)(torch.ones(1, 8, 9, 9))
    assert "Depthwise" in outputs.grad_fn.name()
