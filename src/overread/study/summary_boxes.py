"""Grad-CAM of the finding against lesion boxes, as it stands in the results."""

from typing import Any

import numpy as np
import pandas as pd

from overread.arrays import chunks
from overread.measures.focus import lung_share, pointing_game
from overread.measures.intervals import Resampling
from overread.study.abilities import has_grad_cam
from overread.study.context import Study
from overread.study.grid import Candidate
from overread.study.maps import fixed_maps, partner_maps, partners, read_maps

GRID = 1024  # boxes are drawn this finely, then framed as their films are
MEASURES = {"share": lung_share, "pointing": pointing_game}


def boxed_films(study: Study) -> pd.DataFrame:
    test = study.films.test
    return test[test["boxes"].map(bool) & (test["target"] == 1)] if "boxes" in test else test.iloc[:0]


def box_masks(study: Study, films: pd.DataFrame) -> np.ndarray:
    masks = []
    for boxes in films["boxes"]:
        mask = np.zeros((GRID, GRID), bool)
        for x, y, width, height in np.clip(boxes, 0, 1) * GRID:
            mask[round(y) : round(y + height), round(x) : round(x + width)] = True
        masks.append(study.spec.framing.mask(mask))
    return np.stack(masks)


def summarise_boxes(study: Study, candidate: Candidate) -> dict[str, Any] | None:
    films = boxed_films(study)
    if films.empty or not has_grad_cam(study, candidate.repeats[0]):
        return None
    partner, tables = partners(films), []
    for run in candidate.repeats:
        parts = []
        for part in chunks(len(films), 32):
            masks, own = (
                box_masks(study, films.iloc[part]),
                read_maps(study, run, "grad_cam", films.iloc[part], "true"),
            )
            other = partner_maps(study, run, "grad_cam", films, partner[part], "true")
            maps = {"own": own, "other_film": other} | fixed_maps(masks.shape)
            parts.append(
                pd.DataFrame(
                    {
                        (name, kind): measure(maps[kind], masks)
                        for name, measure in MEASURES.items()
                        for kind in maps
                    }
                )
            )
        tables.append(pd.concat(parts))

    def column(name: str, kind: str) -> np.ndarray:
        return np.stack([table[name, kind].to_numpy() for table in tables])

    patients, scored = Resampling(films["group"].to_numpy()), np.isfinite(column("share", "own"))
    summary: dict[str, Any] = {"films": len(films), "maps": scored.size, "scored": int(scored.sum())}
    for name in MEASURES:
        summary[name] = {
            kind: patients.mean(column(name, kind), scored)[:, 0].mean()
            for kind in ("flat", "blob", "other_film")
        }
        summary[name]["own"] = patients.rate(column(name, "own"), scored)
    return summary
