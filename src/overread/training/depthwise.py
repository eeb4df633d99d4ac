"""A faster gradient for the weights of wide depthwise convolutions on a CPU.

With torch's own, it takes a third of a ConvNeXt's training step.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

NARROWEST = 7  # at 5, as in EfficientNets, nothing is gained


class FastDepthwise(TorchFunctionMode):
    """Within it, a depthwise convolution that keeps its input's size gets that gradient."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not torch.conv2d or len(args) != 7 or not _is_wide_depthwise(*args):
            return func(*args, **(kwargs or {}))
        images, weight, bias, *_ = args
        precision = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else images.dtype
        outputs = _Depthwise.apply(images.to(precision), weight.to(precision))
        return outputs if bias is None else outputs + bias.to(precision)[:, None, None]


def _is_wide_depthwise(
    images: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> bool:
    side = weight.shape[-1]
    keeps_size = side % 2 == 1 and padding == (side // 2, side // 2) and stride == dilation == (1, 1)
    is_depthwise = weight.shape == (groups, 1, side, side)
    return images.is_cpu and images.ndim == 4 and side >= NARROWEST and keeps_size and is_depthwise


def _convolved(images: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(images, weight, padding=weight.shape[-1] // 2, groups=len(weight))


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(images, weight)
        return _convolved(images, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Both are forward convolutions. For the weights', the batch is stacked into one tall image."""
        images, weight = context.saved_tensors
        channels = len(weight)
        reach = weight.shape[-1] // 2
        tall = F.pad(images.permute(0, 2, 3, 1), (0, 0, *[reach] * 4)).flatten(0, 1)
        kernel = F.pad(gradient.permute(0, 2, 3, 1), (0, 0, 0, 0, 0, 2 * reach)).flatten(0, 1)[: -2 * reach]
        by_weight = F.conv2d(
            tall[None].permute(0, 3, 1, 2), kernel.permute(2, 0, 1)[:, None], groups=channels
        )
        return _convolved(gradient, weight.flip(2, 3)), by_weight.transpose(0, 1)
