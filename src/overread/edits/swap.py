"""Joining one image's lungs to another's surroundings. Images are [N, C, H, W], and masks [N, H, W]."""

import torch
import torch.nn.functional as F
from torch import Tensor

FEATHER = 0.012  # of the image's side: 3 pixels at 224


def _reach(images: Tensor) -> int:
    return max(1, round(FEATHER * max(images.shape[-2:])))


def dilated(values: Tensor, reach: int) -> Tensor:
    """The largest value in a square. The window doubles at each step, which is far faster than pooling."""
    values = F.pad(values, [reach] * 4, value=-torch.inf if values.is_floating_point() else 0)
    for axis in (2, 3):
        width = 1
        while step := min(width, 2 * reach + 1 - width):
            length = values.shape[axis] - step
            values = torch.maximum(values.narrow(axis, 0, length), values.narrow(axis, step, length))
            width += step
    return values


def smoothed(values: Tensor, reach: int) -> Tensor:
    """The mean in a square. A CPU pools many channels at once, so the images stand as channels."""
    values = values.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    taller = F.avg_pool2d(values, (2 * reach + 1, 1), 1, (reach, 0), count_include_pad=False)
    both = F.avg_pool2d(taller, (1, 2 * reach + 1), 1, (0, reach), count_include_pad=False)
    return both.transpose(0, 1).contiguous()


def feathered(masks: Tensor) -> Tensor:
    """Weights [N, 1, H, W] with a soft edge. Those of masks that tile the image add up to 1."""
    return smoothed(masks[:, None].float(), _reach(masks))


def widened(masks: Tensor, tight: bool = False) -> Tensor:
    """Weights [N, 1, H, W] that are 1 on the mask and, unless `tight`, a little past it, and then fade."""
    return feathered(dilated(masks[:, None], _reach(masks) * (1 if tight else 2))[:, 0])


def blend(inside: Tensor, outside: Tensor, weights: Tensor) -> Tensor:
    """U·inside + (1 - U)·outside."""
    weights = weights.to(inside)
    return weights * inside + (1 - weights) * outside


def with_surroundings(films: Tensor, masks: Tensor, donors: Tensor, donor_masks: Tensor) -> Tensor:
    """Each film's lungs amid its donor's surroundings. Nothing of the donor's lungs comes along.

    The cut is tight, as a model would learn any cue that a margin kept, such as the edge of a border.
    """
    return blend(films, donors, widened(masks | donor_masks, tight=True))
