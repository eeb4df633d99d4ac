"""Searching the test films for what moves a model's score most, and is not disease.

Each search gives a few candidates. Being chosen, they look stronger here than they are, so `sway` measures
the best of them on other patients.
"""

from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from overread.edits.framing import reframed
from overread.edits.objects import without_objects
from overread.edits.patterns import Edit
from overread.edits.style import restyling
from overread.edits.swap import blend, feathered, widened
from overread.probes.hosts import Cue, Hosts, MaskedEdit, towards_other_class

DONOR_PAIRS = 3
WINDOW_SIDES = (1 / 2, 1 / 4)  # of the film's side. Each window is sought within the last.
BORDER = 0.04
GAMMA = 1.25
ZOOM = 0.07
EXTREME_FILMS = (5, 20)  # of a class, whose style is fitted: for a rare style, and for a common one
ORDINARY_FILMS = 40
OBJECT_DONORS = 3
SLIGHT = 0.05  # of the gap between the classes
ROWS = ("upper", "middle", "lower")
COLUMNS = ("left", "centre", "right")


def whole_surroundings(hosts: Hosts, swapped: np.ndarray) -> list[Cue]:
    """All that lies outside the lungs of the films that the lung swap, `swapped`, shows to matter most."""
    return [_lent(hosts, swapped, "another patient's surroundings", 1.0)]


def patches(hosts: Hosts, swapped: np.ndarray) -> list[Cue]:
    """Those donors' thin border, and for each pair of them the window that matters most.

    All the donors lend each window in turn. A cue recurs from film to film, but a quirk of one film does not.
    """
    moves = towards_other_class(hosts.unedited, swapped)
    corners = []
    for place, raiser, lowerer in zip(*_donors(hosts, swapped), strict=True):
        # A score may be at its limit in one film of the pair, so the search is on the one that moved more.
        moved_more = hosts.rows[np.argmax(np.sign(moves[:, place].sum()) * moves[:, place]), place]
        host, donor, sign = (raiser, lowerer, -1) if moved_more == raiser else (lowerer, raiser, 1)
        corners.append(_best_window(hosts, host, donor, sign))
    border = 1 - _windows(hosts, [(BORDER, BORDER)], 1 - 2 * BORDER)
    cues = [_lent(hosts, swapped, "the border of another patient's picture", border)]
    for corner in dict.fromkeys(corners):
        name = f"a patch from the {_position(*corner)} of another patient's picture"
        cues.append(_lent(hosts, swapped, name, _windows(hosts, [corner], WINDOW_SIDES[-1])))
    return cues


def _lent(hosts: Hosts, swapped: np.ndarray, name: str, window: Tensor | float) -> Cue:
    """The cue that pastes a window of the donors' surroundings."""
    places, raisers, lowerers = _donors(hosts, swapped)
    films, masks = hosts.films.to_edit(np.r_[lowerers, raisers])
    lungs = masks[: len(places)] | masks[len(places) :]
    lowering, raising = (partial(_pasted, hosts, each, lungs, window) for each in films.split(len(places)))
    return Cue(name, lowering, raising, hosts.pairs.patient_pair[places].tolist())


def _donors(hosts: Hosts, swapped: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs whose surroundings differ most in effect: places, raising films, and lowering films."""
    effects = towards_other_class(hosts.unedited, swapped).sum(axis=0)
    places = np.argsort(-np.abs(effects), kind="stable")[:DONOR_PAIRS]
    raisers, lowerers = np.where(effects[places] >= 0, hosts.rows[:, places], hosts.rows[::-1, places])
    return places, raisers, lowerers


def _pasted(
    hosts: Hosts, donors: Tensor, donor_lungs: Tensor, window: Tensor | float, films: Tensor, masks: Tensor
) -> Tensor:
    """The films with a window of the donors' surroundings. The donors take turns."""
    turns = torch.arange(len(films), device=films.device) % len(donors)
    outside = 1 - widened(masks | donor_lungs[turns] | hosts.typical_lungs)
    return blend(donors[turns], films, window * outside)


def _best_window(hosts: Hosts, host: int, donor: int, sign: int) -> tuple[float, float]:
    """The top and left of the donor's window that moves the host's score furthest, up or down by `sign`."""
    films, masks = hosts.films.to_edit(np.array([host, donor]))
    top = 0.0
    left = 0.0
    for side in WINDOW_SIDES:
        steps = (0, side / 2, side)
        corners = [(top + down, left + across) for down, across in product(steps, steps)]
        windows = _windows(hosts, corners, side)
        scores = hosts.score(_pasted(hosts, films[1:], masks[1:], windows, films[:1], masks[:1]))
        top, left = corners[np.argmax(sign * scores)]
    return top, left


def _windows(hosts: Hosts, corners: list[tuple[float, float]], side: float) -> Tensor:
    """Weights [corners, 1, H, W] of squares with soft edges. Lengths are shares of the film's side."""
    height, width = hosts.typical_lungs.shape
    windows = torch.zeros(len(corners), height, width, device=hosts.typical_lungs.device)
    for window, (top, left) in zip(windows, corners, strict=True):
        rows = slice(round(top * height), round((top + side) * height))
        columns = slice(round(left * width), round((left + side) * width))
        window[rows, columns] = 1
    return feathered(windows)


def _position(top: float, left: float) -> str:
    row, column = (int(3 * (start + WINDOW_SIDES[-1] / 2)) for start in (top, left))
    return f"{ROWS[row]} {COLUMNS[column]}"


def styles(hosts: Hosts) -> list[Cue]:
    """A lighter and a darker tone, and the style of the films that score most like the other class."""
    cues = _both_ways(
        "a lighter or darker tone", lambda films: films**GAMMA, lambda films: films ** (1 / GAMMA)
    )
    return cues + [
        _extreme_style(hosts, count) for count in EXTREME_FILMS if len(hosts.pairs) >= 30 + 2 * count
    ]


def _extreme_style(hosts: Hosts, count: int) -> Cue:
    """In each class, redraws a film from the style of those that score best to that of the `count` worst."""
    edits = []
    donors = []
    for rows, wrongness in zip(hosts.rows, (-hosts.unedited[0], hosts.unedited[1]), strict=True):
        order = np.argsort(wrongness, kind="stable")
        best = order[: min(ORDINARY_FILMS, len(order) // 2)]
        worst = order[-count:]
        edit = restyling(*hosts.films.to_fit(rows[best]), *hosts.films.to_fit(rows[worst]), from_few=True)
        edits.append(_ignoring_masks(edit))
        donors += hosts.pairs.patient_pair[worst].tolist()
    return Cue("the tone, shading and texture of some of the films", edits[0], edits[1], donors)


def zooms() -> list[Cue]:
    closer, further = (partial(reframed, scale=(scale, scale)) for scale in (1 + ZOOM, 1 - ZOOM))
    return _both_ways(f"a zoom of {ZOOM:.0%} in or out", closer, further)


def _both_ways(name: str, first: Edit, second: Edit) -> list[Cue]:
    one, other = map(_ignoring_masks, (first, second))
    return [Cue(name, one, other), Cue(name, other, one)]


def _ignoring_masks(edit: Edit) -> MaskedEdit:
    return lambda films, masks: edit(films)


def objects(hosts: Hosts, painted_out: np.ndarray) -> list[Cue]:
    """The dense objects that push their own films furthest towards the wrong class.

    One that pushes its film towards the right class might be the disease, such as a calcified nodule.
    """
    harm = towards_other_class(painted_out, hosts.unedited[:, : painted_out.shape[1]])
    worst = np.argsort(-harm, axis=None, kind="stable")[:OBJECT_DONORS]
    cues = []
    for side, place in zip(*np.unravel_index(worst, harm.shape), strict=True):
        if harm[side, place] > SLIGHT * abs(hosts.gap):
            film, mask = hosts.films.to_edit(hosts.rows[side, [place]])
            added = partial(_with_layer, film - without_objects(film, mask))
            unchanged = _ignoring_masks(torch.clone)
            lowering, raising = (unchanged, added) if side else (added, unchanged)
            name = "a dense object from another patient's lungs"
            cues.append(Cue(name, lowering, raising, [hosts.pairs.patient_pair[place]]))
    return cues


def _with_layer(layer: Tensor, films: Tensor, masks: Tensor) -> Tensor:
    return (films + layer).clamp(0, 1)
