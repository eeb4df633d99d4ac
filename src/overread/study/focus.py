"""The focus job: each film's lung focus under one run and method, beside what chance gives."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from overread.arrays import chunks
from overread.measures.focus import iolar, lift, lung_share
from overread.measures.intervals import ratio
from overread.study.context import Study
from overread.study.grid import Run
from overread.study.lung_masks import LungMasks
from overread.study.maps import films_of, fixed_maps, maps_key, partner_maps, partners, read_maps
from overread.study.spec import Method
from overread.study.store import job_key

MEASURES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "iolar": iolar,
    "lung_share": lung_share,
    "lift": lift,
}
RANGES = {"iolar": (0, np.inf), "lung_share": (0, 1), "lift": (0, np.inf)}
FILMS_AT_ONCE = 32


def _measure(maps: np.ndarray, masks: np.ndarray, prefix: str = "") -> pd.DataFrame:
    return pd.DataFrame({prefix + name: measure(maps, masks) for name, measure in MEASURES.items()})


def focus_job(study: Study, lungs: LungMasks, run: Run, method: Method) -> Path:
    films = films_of(study, method)

    def job(folder: Path) -> None:
        partner, tables = partners(films), []
        mean_maps = np.zeros((len(study.films.classes), *lungs.masks.shape[1:]))
        for part in chunks(len(films), FILMS_AT_ONCE):
            maps, masks = read_maps(study, run, method, films.iloc[part]), lungs.usable(films.iloc[part])
            others = partner_maps(study, run, method, films, partner[part])
            empty = pd.DataFrame({"empty": ~maps.any(axis=(1, 2))})
            tables.append(
                pd.concat([_measure(maps, masks), _measure(others, masks, "other_film_"), empty], axis=1)
            )
            for each, target in zip(maps, films["target"].iloc[part], strict=True):
                mean_maps[target] += np.nan_to_num(ratio(each, each.sum()))
        table = pd.concat(tables)
        np.savez(folder / "focus.npz", allow_pickle=False, **{name: table[name].to_numpy() for name in table})
        np.save(folder / "mean_maps.npy", mean_maps.astype(np.float32))

    key = job_key(
        "focus", maps=maps_key(study, run, method), masks=lungs.key, partners=partners(films).tolist()
    )
    return study.store.ensure(key, job)


def focus_of(study: Study, lungs: LungMasks, run: Run, method: Method) -> pd.DataFrame:
    with np.load(focus_job(study, lungs, run, method) / "focus.npz") as columns:
        return pd.DataFrame(dict(columns), index=films_of(study, method).index)


def chance_focus(study: Study, lungs: LungMasks) -> pd.DataFrame:
    """The measures of a flat map and of a central blob, for every test film."""
    films, tables = study.films.test, []
    for part in chunks(len(films), FILMS_AT_ONCE):
        masks = lungs.usable(films.iloc[part])
        measured = [_measure(maps, masks, f"{name}_") for name, maps in fixed_maps(masks.shape).items()]
        tables.append(pd.concat(measured, axis=1))
    return pd.concat(tables).set_index(films.index)
