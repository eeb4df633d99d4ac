"""Joining one image's lungs to another's surroundings. Images are [N, C, H, W], and masks [N, H, W]."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

FEATHER = 0.012  # of the image's side: 3 pixels at 224


def _reach(images: Tensor) -> int:
    return max(1, round(FEATHER * max(images.shape[-2:])))


def _pooled(pool: Callable[..., Tensor], values: Tensor, reach: int) -> Tensor:
    """Over a square, in two strokes. A CPU pools many channels at once, so the images stand as channels."""
    values = values.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    taller = pool(values, (2 * reach + 1, 1), 1, (reach, 0))
    return pool(taller, (1, 2 * reach + 1), 1, (0, reach)).transpose(0, 1).contiguous()


dilated = partial(_pooled, F.max_pool2d)
smoothed = partial(_pooled, partial(F.avg_pool2d, count_include_pad=False))


def feathered(masks: Tensor) -> Tensor:
    """Weights [N, 1, H, W] with a soft edge. Those of masks that tile the image add up to 1."""
    return smoothed(masks[:, None].float(), _reach(masks))


def widened(masks: Tensor, tight: bool = False) -> Tensor:
    """Weights [N, 1, H, W] that are 1 on the mask and, unless `tight`, a little past it, and then fade."""
    return feathered(dilated(masks[:, None].float(), _reach(masks) * (1 if tight else 2))[:, 0])


def blend(inside: Tensor, outside: Tensor, weights: Tensor) -> Tensor:
    """U·inside + (1 - U)·outside."""
    weights = weights.to(inside)
    return weights * inside + (1 - weights) * outside


def with_surroundings(films: Tensor, masks: Tensor, donors: Tensor, donor_masks: Tensor) -> Tensor:
    """Each film's lungs amid its donor's surroundings. Nothing of the donor's lungs comes along.

    The cut is tight, as a model would learn any cue that a margin kept, such as the edge of a border.
    """
    return blend(films, donors, widened(masks | donor_masks, tight=True))
