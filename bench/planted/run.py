"""Trains one part of the planted-shortcut benchmark: run.py KERMANY PART.

Rows are added to results/<part>.csv as they finish, and a repeated command goes on from there.
"""

import sys
from dataclasses import astuple, fields
from itertools import count, cycle, product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from trial import SIZE, Trial, run

import overread as ov
from overread.cli.allocator import keep_freed_memory
from overread.data.framing import Framing
from overread.data.sources import list_films
from overread.lungs.plausibility import implausible

RESULTS = Path(__file__).with_name("results")
MOBILENET, RESNET = "mobilenetv3_small_100", "test_resnet"
MODELS = [(MOBILENET, "frozen"), (MOBILENET, "partial"), (MOBILENET, "frozen"), (MOBILENET, "full")]
HELD_OUT_MODELS = [(RESNET, "frozen"), *MODELS[1:]]
STRENGTHS = (0.25, 0.5, 1.0)


def trials_of(cues, models, models_per_strength, controls, first_seed):
    """Every trial has a seed of its own, so none shares its split, labels or draws with another."""
    seeds, models = count(first_seed), cycle(models)
    cued = [
        Trial(next(seeds), *next(models), cue, strength)
        for cue, strength, _ in product(cues, STRENGTHS, range(models_per_strength))
    ]
    return cued + [Trial(next(seeds), *next(models), crossing=place % 8 >= 4) for place in range(controls)]


def remedy_trials(cues, first_seed):
    """A clean model, a cued one and the remedied ones share a seed, and so their films."""
    trials = []
    for seed, (cue, depth) in enumerate(product(cues, ("frozen", "partial", "full")), start=first_seed):
        remedies = ["", "swap", *["rrr"] * (depth == "partial")]
        trials += [
            Trial(seed, MOBILENET, depth),
            *(Trial(seed, MOBILENET, depth, cue, 1.0, False, each) for each in remedies),
        ]
    return trials


PARTS = {
    "development": trials_of(["marker", "border", "blur", "gamma"], MODELS, 3, 24, 0),
    "held-out": trials_of(
        ["letters", "wire", "shield", "noise", "grid", "sharpening", "vignette"],
        HELD_OUT_MODELS,
        4,
        104,
        1000,
    ),
    "inside-lungs": trials_of(["clip"], MODELS, 3, 0, 2000),
    "remedies": remedy_trials(["marker", "border", "letters", "shield"], 3000),
}


def normal_films(kermany):
    """One normal film of each training patient, with the U-Net's mask."""
    listing = list_films(kermany)
    rows = listing.table.query("label == 'NORMAL' and split != 'test'")
    rows = rows.drop_duplicates("patient").drop_duplicates("digest").index
    pixels = np.stack([Framing(SIZE).film(listing.read(row)) for row in rows])
    films = torch.from_numpy(pixels)[:, None] / 255
    masks = ov.segment_lungs(films)
    usable = torch.tensor(
        [not implausible(mask, film) for mask, film in zip(masks.numpy(), pixels, strict=True)]
    )
    return films[usable], masks[usable]


def main(kermany, part):
    keep_freed_memory()
    path, names = RESULTS / f"{part}.csv", [field.name for field in fields(Trial)]
    done = (
        set(pd.read_csv(path, keep_default_na=False)[names].itertuples(False, None))
        if path.exists()
        else set()
    )
    films, masks = normal_films(Path(kermany))
    for trial in [each for each in PARTS[part] if astuple(each) not in done]:
        row = pd.DataFrame([run(trial, films, masks)])
        row.to_csv(path, mode="a", header=not path.exists(), index=False, float_format="%.4f")
        print(row.to_string(header=False, index=False), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
