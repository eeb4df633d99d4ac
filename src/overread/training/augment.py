"""Training augmentation in which a film's view depends on its key alone, not on its batch."""

import numpy as np
import torch
from torch import Tensor

from overread.devices import beside
from overread.edits.framing import warped
from overread.edits.handling import with_contrast
from overread.settings.recipe import Augmentation
from overread.streams import stream


def augment(films: Tensor, keys: list[str], settings: Augmentation) -> Tensor:
    """Flip, rotate, and jitter brightness and contrast of square films [N, 1, S, S] in [0, 1]."""
    if not (settings.flip or settings.rotation or settings.jitter):
        return films
    draws = np.stack([stream("augmentation", key).uniform(-1, 1, 4) for key in keys])
    flip, turn, brightness, contrast = torch.tensor(draws, dtype=films.dtype).T
    mirror = torch.where((flip < 0) & settings.flip, -1.0, 1.0)
    angle = torch.deg2rad(turn * settings.rotation)
    cos = angle.cos()
    sin = angle.sin()
    zero = torch.zeros_like(angle)
    affine = torch.stack([mirror * cos, -mirror * sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)
    # Bilinear sampling would blur, and black corners would frame, only the training films.
    films = warped(films, affine, "reflection")
    gain, factor = (
        beside(1 + settings.jitter * each, films).view(-1, 1, 1, 1) for each in (brightness, contrast)
    )
    return with_contrast((films * gain).clamp(0, 1), factor)
