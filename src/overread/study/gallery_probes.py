"""Pictures of the probes: the edits themselves, and where outside the lungs each model looks."""

from typing import Any

import numpy as np
import torch

from overread.edits.regions import REGIONS, regions_of
from overread.edits.swap import widened
from overread.study.gallery import Gallery, Panel
from overread.study.probe import LUNGS_ONLY, LUNGS_REMOVED, SWAP, Probe


def probe_panels(gallery: Gallery, probe: Probe | None, summaries: list[dict[str, Any]]) -> dict[str, Panel]:
    if probe is None:
        return {}
    panels = {"edits": _edits(gallery, probe)} | (
        {"regions": _regions(gallery, probe, summaries)} if len(probe.detail) else {}
    )
    return {name: {"rows": [{"title": "", "cells": cells}]} for name, cells in panels.items()}


def _edits(gallery: Gallery, probe: Probe) -> list[dict[str, str]]:
    pair = probe.pairs[:1]
    films = [gallery.film(row) for row in probe.study.films.test.index[np.r_[pair.p, pair.q]]]
    edited = {
        name: (images[:, 0] * 255).round().byte().cpu().numpy() for name, images in probe.edited(pair, True)
    }
    shown = [
        (SWAP, 0, "The first's lungs, the second's surroundings"),
        (SWAP, 1, "The second's lungs, the first's surroundings"),
        (LUNGS_ONLY, 0, "Lungs only"),
        (LUNGS_REMOVED, 0, "Lungs removed"),
    ]
    return films + [
        films[side] | gallery.picture(edited[name][side]) | {"caption": caption}
        for name, side, caption in shown
    ]


def _regions(gallery: Gallery, probe: Probe, summaries: list[dict[str, Any]]) -> list[dict[str, str]]:
    """The mean film, with each region coloured by its share."""
    films = probe.study.films.test.iloc[np.r_[probe.detail.p, probe.detail.q]]
    film, cells = gallery.mean_film(films), []
    lungs = torch.from_numpy(gallery.pictures.arrays[film["outline"]][None])
    places, outside = regions_of(lungs)[0].numpy(), 1 - widened(lungs)[0, 0].numpy()
    for each in summaries:
        shares = np.array([each["probes"]["detail"]["regions"][region].value for region in REGIONS])
        caption = f"{each['name']}: undefined"
        if np.isfinite(shares).all():
            largest = np.abs(shares).argmax()
            caption = f"{each['name']}: {REGIONS[largest]} {shares[largest]:.2f}"
        cells.append(gallery.over(film, np.nan_to_num(shares)[places] * outside, caption, "shares"))
    return cells
