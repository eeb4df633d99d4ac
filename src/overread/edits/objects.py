"""Painting out clips, wires and tubes: things over the lungs that are small or thin, bright and sharp."""

import torch.nn.functional as F
from torch import Tensor

from overread.devices import beside
from overread.edits.swap import blend, dilated, smoothed

# Films are searched at one size, as ribs grow sharper with the size, and would pass for wires.
SIDE = 128
WIDEST = 4  # the second is half of an object's width there
# As parts of the film's range of greys. A nodule can be as bright as an object, but its edge is softer.
BRIGHT = 0.22
RIM = 0.1
SHARP = 0.155
DEEPEST = 16  # pixels from its edge that an object is filled to, which is twice any object's width


def objects_in(films: Tensor, masks: Tensor) -> Tensor:
    """Weights [N, 1, H, W] that are 1 on each object and just around it."""
    size = films.shape[2:]
    lungs = masks[:, None].to(films)
    if max(size) > SIDE:
        films, lungs = (
            F.interpolate(each, (SIDE, SIDE), mode="bicubic", antialias=True) for each in (films, lungs)
        )
    lowest, highest = films[..., ::4, ::4].flatten(1).quantile(beside([0.01, 0.99], films), dim=1)
    films = films / (highest - lowest).clamp_min(0.1)[:, None, None, None]
    above = films - dilated(-dilated(-films, WIDEST), WIDEST)  # a top-hat
    # At a lung's edge the ribs are seen end on, as thin, bright and sharp as any wire.
    inside, core = (1 - dilated((lungs < 0.5).to(films), margin) for margin in (1, 2))
    found = core * ((above > BRIGHT) & (films - smoothed(films, 1) > SHARP))
    for _ in range(WIDEST):
        found = dilated(found, 1) * inside * (above > RIM)
    return F.interpolate(dilated(found, 1), size, mode="nearest-exact")


def without_objects(films: Tensor, masks: Tensor) -> Tensor:
    """Each is filled from its edge inwards with the shade around it."""
    hidden = objects_in(films, masks)
    reach = max(1, round(max(films.shape[2:]) / SIDE))
    # A CPU leaves out what needs no paint. To ask a GPU which that is would cost more than painting it.
    rows = hidden.flatten(1).any(dim=1) if films.is_cpu else slice(None)
    painted = films[rows]
    known = 1 - hidden[rows]
    for _ in range(DEEPEST):
        if films.is_cpu and known.all():
            break
        near = smoothed(known, reach)
        edge = (near > 0) & (known == 0)
        painted = blend(smoothed(painted * known, reach) / near.clamp_min(1e-6), painted, edge)
        known = known + edge
    cleared = films.clone()
    cleared[rows] = painted
    return cleared
