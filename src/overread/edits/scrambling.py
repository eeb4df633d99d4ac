"""Drawing square grey films [N, 1, S, S] anew at random, in every way that says nothing of disease.

Each film has a generator of its own, so what becomes of it does not depend on its batch.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from overread.devices import beside, to_device
from overread.edits.framing import warped
from overread.edits.handling import reencoded
from overread.edits.objects import without_objects
from overread.edits.swap import blend, with_surroundings

Draws = Sequence[np.random.Generator]
Uniform = Callable[..., Tensor]  # `_uniform` for some films' draws, on their device
REFERENCE_SIDE = 128  # lengths in pixels are for films of this side


def _uniform(draws: Draws, low: float, high: float, chance: float = 1) -> Tensor:
    """[N, 1, 1, 1]. A film gets 0 in place of its draw, unless the chance falls on it."""
    values = [each.uniform(low, high) * (each.random() < chance) for each in draws]
    return torch.tensor(values, dtype=torch.float32).view(-1, 1, 1, 1)


def scrambled(films: Tensor, masks: Tensor, donors: Tensor, donor_masks: Tensor, draws: Draws) -> Tensor:
    """Each film's lungs, under other objects, amid a donor's surroundings, in a new frame and style.

    There is a drawing for each donor. With twice as many donors as films, the films come round twice.
    """
    turns = torch.arange(len(donors), device=films.device) % len(films)
    joined = with_surroundings(without_objects(films, masks)[turns], masks[turns], donors, donor_masks)
    return in_any_style(in_any_frame(with_objects(joined, draws), draws), draws)


def with_objects(films: Tensor, draws: Draws) -> Tensor:
    """Half of the films get bright, sharp strokes, rings and dots, as tubes, leads and clips leave."""
    side = films.shape[-1]
    stamps = []
    for each in draws:
        stamp = Image.new("L", (2 * side, 2 * side))
        pen = ImageDraw.Draw(stamp)
        for _ in range(each.integers(1, 5) if each.random() < 0.5 else 0):
            centre = each.uniform(0.15, 0.85, 2) * stamp.width
            grey = int(each.uniform(110, 255))
            width = max(1, round(each.uniform(0.008, 0.022) * stamp.width))
            reach = np.exp(each.uniform(np.log(0.02), np.log(0.5))) * stamp.width
            if each.random() < 0.5:
                points = centre + each.uniform(-reach, reach, (each.integers(2, 5), 2))
                pen.line(points.flatten().tolist(), grey, width, joint="curve")
            else:
                radius = each.uniform(0.012, 0.045) * stamp.width
                pen.circle(centre.tolist(), radius, grey if each.random() < 0.5 else None, grey, width)
        stamps.append(np.asarray(stamp.reduce(2)))
    return blend(torch.ones_like(films), films, to_device(np.stack(stamps), films.device)[:, None] / 255)


def in_any_frame(films: Tensor, draws: Draws) -> Tensor:
    """A window of 0.65 to 1.15 of the side, stretched, shifted, turned and perhaps mirrored."""
    window = _uniform(draws, 0.65, 1.15)
    aspect = _uniform(draws, -0.13, 0.13).exp()
    wide = window * aspect * _uniform(draws, -1, 1).sign()
    tall = window / aspect
    angle = _uniform(draws, -10, 10).deg2rad()
    across = _uniform(draws, -0.12, 0.12)
    down = _uniform(draws, -0.16, 0.16)
    terms = [wide * angle.cos(), -tall * angle.sin(), across, wide * angle.sin(), tall * angle.cos(), down]
    return warped(films, torch.cat(terms, dim=1).view(-1, 2, 3), "border").clamp(0, 1)


def in_any_style(films: Tensor, draws: Draws) -> Tensor:
    """Another tone, shading, local contrast, sharpness, grain and compression."""

    def uniform(low: float, high: float, chance: float = 1) -> Tensor:
        return beside(_uniform(draws, low, high, chance), films)

    films = films ** uniform(-0.7, 0.7).exp() * _shading(films, uniform)
    films = _refocused(films, uniform, spreads=(2, 8), gains=(-0.6, 0.9))  # local contrast
    films = _refocused(films, uniform, spreads=(0.5, 1.6), gains=(-1.5, 1.5)) + _stripes(films, uniform)
    noise = np.stack([each.standard_normal(films.shape[1:], np.float32) for each in draws])
    films = (films + uniform(0, 0.045, chance=0.6) * beside(noise, films)).clamp(0, 1)
    qualities = {row: each.integers(15, 75) for row, each in enumerate(draws) if each.random() < 0.25}
    if qualities:
        rows = to_device(np.array(list(qualities)), films.device)
        films[rows] = reencoded(films[rows], list(qualities.values()))
    return films


def _shading(films: Tensor, uniform: Uniform) -> Tensor:
    across = torch.linspace(-1, 1, films.shape[-1], device=films.device)
    down = across[:, None]
    tilt = uniform(-0.3, 0.3, chance=0.6) * across + uniform(-0.2, 0.2, chance=0.6) * down
    return (1 + tilt + uniform(-0.45, 0.3, chance=0.6) * (across**2 + down**2)).clamp_min(0.1)


def _refocused(
    films: Tensor, uniform: Uniform, spreads: tuple[float, float], gains: tuple[float, float]
) -> Tensor:
    """Detail finer than a drawn scale is weakened or strengthened. The scale differs across and down."""
    places = torch.arange(films.shape[-1], device=films.device) * REFERENCE_SIDE / films.shape[-1]
    down, across = (
        (-((places - places[:, None]) ** 2) / (2 * uniform(*spreads) ** 2)).clamp_min(-30).softmax(dim=-1)
        for _ in range(2)
    )
    gain = uniform(*gains, chance=0.85).clamp_min(-1)
    return films + gain * (films - down @ films @ across.mT)


def _stripes(films: Tensor, uniform: Uniform) -> Tensor:
    """Fine lines across or down, as an anti-scatter grid leaves."""
    places = torch.arange(films.shape[-1], device=films.device)
    places = torch.where(uniform(0, 1) < 0.5, places, places[:, None])
    waves = torch.sin(uniform(0.8, np.pi) * places + uniform(0, 2 * np.pi))
    return uniform(0, 0.035, chance=0.4) * waves
