"""Joining one image's lungs to another's surroundings. Images are [N, C, H, W], and masks [N, H, W]."""

import torch.nn.functional as F
from torch import Tensor

FEATHER = 0.012  # of the image's side: 3 pixels at 224


def _reach(images: Tensor) -> int:
    return max(1, round(FEATHER * max(images.shape[-2:])))


def feathered(masks: Tensor) -> Tensor:
    """Weights [N, 1, H, W] with a soft edge. Those of masks that tile the image add up to 1."""
    reach = _reach(masks)
    return F.avg_pool2d(masks[:, None].float(), 2 * reach + 1, 1, reach, count_include_pad=False)


def widened(masks: Tensor, tight: bool = False) -> Tensor:
    """Weights [N, 1, H, W] that are 1 on the mask and, unless `tight`, a little past it, and then fade."""
    margin = _reach(masks) * (1 if tight else 2)
    taller = F.max_pool2d(masks.float(), (2 * margin + 1, 1), 1, (margin, 0))
    return feathered(F.max_pool2d(taller, (1, 2 * margin + 1), 1, (0, margin)))


def blend(inside: Tensor, outside: Tensor, weights: Tensor) -> Tensor:
    """U·inside + (1 - U)·outside."""
    weights = weights.to(inside)
    return weights * inside + (1 - weights) * outside


def with_surroundings(films: Tensor, masks: Tensor, donors: Tensor, donor_masks: Tensor) -> Tensor:
    """Each film's lungs amid its donor's surroundings. Nothing of the donor's lungs comes along.

    The cut is tight, as a model would learn any cue that a margin kept, such as the edge of a border.
    """
    return blend(films, donors, widened(masks | donor_masks, tight=True))
