"""Painting out clips, wires and tubes: things over the lungs that are small or thin, bright and sharp."""

import torch
from torch import Tensor

from overread.edits.swap import blend, dilated, smoothed, widened

WIDEST = 0.07  # of the film's side
# As parts of the film's range of greys. A nodule can be as bright as an object, but its edge is softer.
BRIGHT, RIM, SHARP = 0.22, 0.1, 0.155


def objects_in(films: Tensor, masks: Tensor) -> Tensor:
    """Weights [N, 1, H, W] that are 1 on each object and just around it."""
    side = max(films.shape[2:])
    fine, wide = max(1, round(side / 128)), max(2, round(WIDEST * side / 2))
    lowest, highest = (
        films[..., ::4, ::4].flatten(1).cpu().quantile(torch.tensor([0.01, 0.99]), dim=1).to(films)
    )
    films = films / (highest - lowest).clamp_min(0.1)[:, None, None, None]
    above = films - dilated(-dilated(-films, wide), wide)  # a top-hat
    found = ((above > BRIGHT) & (films - smoothed(films, fine) > SHARP) & (widened(masks) > 0.5)).to(films)
    for _ in range(wide // fine):
        found = dilated(found, fine) * (above > RIM)
    return dilated(found, fine)


def without_objects(films: Tensor, masks: Tensor) -> Tensor:
    """Each is filled from its edge inwards with the shade around it."""
    hidden, reach = objects_in(films, masks), max(1, round(max(films.shape[2:]) / 128))
    rows = hidden.flatten(1).any(dim=1)
    painted, known = films[rows], 1 - hidden[rows]
    while len(painted) and (edge := ((near := smoothed(known, reach)) > 0) & (known == 0)).any():
        painted = blend(smoothed(painted * known, reach) / near.clamp_min(1e-6), painted, edge)
        known = known + edge
    return films.index_put((rows,), painted)
