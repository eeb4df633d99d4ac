"""Stored maps of any method, read a few films at a time."""

from typing import Literal

import numpy as np
import pandas as pd
import torch

from overread.arrays import mapped
from overread.explain.grad_cam import upsample
from overread.measures.focus import central_blob, other_films
from overread.study.attribute import attribution_key
from overread.study.context import Study
from overread.study.evaluate import evaluation_key
from overread.study.grid import Run
from overread.study.spec import Method
from overread.study.store import read_json

Target = Literal["predicted", "true"]


def films_of(study: Study, method: Method) -> pd.DataFrame:
    return study.films.test if method == "grad_cam" else study.explained


def maps_key(study: Study, run: Run, method: Method) -> str:
    return evaluation_key(study, run) if method == "grad_cam" else attribution_key(study, run, method)


def read_maps(
    study: Study,
    run: Run,
    method: Method,
    films: pd.DataFrame,
    target: Target = "predicted",
    signed: bool = False,
) -> np.ndarray:
    """[films, S, S]: magnitudes, or signed values summed over channels."""
    folder, rows = (
        study.store[maps_key(study, run, method)],
        films_of(study, method).index.get_indexer(films.index),
    )
    assert (rows >= 0).all()
    if method == "grad_cam":
        size = run.blueprint.image_size
        return upsample(torch.from_numpy(mapped(folder / f"{target}.npy")[rows]), (size, size)).numpy()
    if target == "predicted":
        rows = np.array(read_json(folder / "rows.json")["predicted"])[rows]
    return mapped(folder / ("signed.npy" if signed else "magnitude.npy"))[rows]


def partners(films: pd.DataFrame) -> np.ndarray:
    """For each film, the position of another patient's film of its class, or -1."""
    return other_films(films["group"].to_numpy(), films["target"].to_numpy())


def partner_maps(
    study: Study,
    run: Run,
    method: Method,
    films: pd.DataFrame,
    positions: np.ndarray,
    target: Target = "predicted",
) -> np.ndarray:
    """The maps of the films at these positions, as `partners` gives them. Empty where there is none."""
    return read_maps(study, run, method, films.iloc[positions], target) * (positions >= 0)[:, None, None]


def fixed_maps(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Maps that know nothing of any film."""
    return {
        "flat": np.broadcast_to(np.float32(1), shape),
        "blob": np.broadcast_to(central_blob(shape[-1]), shape),
    }
