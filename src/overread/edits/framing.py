"""Moving and scaling grey films [N, 1, H, W], and measuring where their lungs stand."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from overread.devices import beside


def reframed(
    films: Tensor,
    scale: Tensor | tuple[float, float],
    shift: Tensor | tuple[float, float] = (0, 0),
    fill: Literal["border", "zeros"] = "border",
) -> Tensor:
    """Each point x goes to scale·x + shift, across and down, where the film runs from -1 to 1."""
    scale, shift = (torch.as_tensor(each, dtype=films.dtype).expand(len(films), 2) for each in (scale, shift))
    inverse = torch.cat([torch.diag_embed(1 / scale), (-shift / scale)[..., None]], dim=2)
    return warped(films, inverse, fill).clamp(0, 1)


def warped(films: Tensor, inverse: Tensor, fill: str) -> Tensor:
    """Each point is read from where its film's affine map, of `inverse` [N, 2, 3], takes it."""
    source = for_bicubic(films)
    grid = F.affine_grid(beside(inverse, source), list(films.shape), align_corners=False)
    return F.grid_sample(source, grid, "bicubic", fill, align_corners=False).to(films.device)


def for_bicubic(films: Tensor) -> Tensor:
    """MPS cannot be relied on for bicubic sampling."""
    return films.cpu() if films.is_mps else films


def stance(masks: Tensor) -> Tensor:
    """[N, 4]: each mask's centre across and down, and the logarithms of its spreads."""
    centres = []
    spreads = []
    for profile in (masks.sum(dim=1), masks.sum(dim=2)):
        places = (torch.arange(profile.shape[1], device=masks.device) * 2 + 1) / profile.shape[1] - 1
        weights = profile / profile.sum(dim=1, keepdim=True)
        centres.append(weights @ places)
        spreads.append((weights @ places**2 - centres[-1] ** 2).clamp_min(1e-6).log() / 2)
    return torch.stack([*centres, *spreads], dim=1)
