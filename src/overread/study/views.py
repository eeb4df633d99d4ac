"""Films as a run sees them: plain, or in one of its training views."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from overread.edits.swap import widened, with_surroundings
from overread.streams import stream
from overread.study.context import Study
from overread.study.grid import Run
from overread.training.augment import augment
from overread.training.trainer import Examples


def inputs_of(study: Study, run: Run, films: pd.DataFrame, view: int | None) -> Tensor:
    """The model's inputs for one augmented view of training films, or for any films as they are."""
    images = study.images(films)
    if view is not None:
        keys = _keys(study, films, view)
        if run.remedy == "swap":
            images = _amid_others(study, run, films, images, keys)
        images = augment(images, keys, run.recipe.augmentation)
    return run.blueprint.normalise(images)


def unbanked(study: Study, run: Run, films: pd.DataFrame, view: int | None) -> Examples:
    def masks(rows: np.ndarray) -> Tensor:
        some, geometry = films.iloc[rows], run.recipe.augmentation.model_copy(update={"jitter": 0})
        return augment(widened(_kept(study, run, some)), _keys(study, some, view), geometry)

    penalised = run.remedy == "rrr" and view is not None
    return Examples(
        lambda rows: inputs_of(study, run, films.iloc[rows], view),
        study.labels(films),
        masks if penalised else None,
    )


def _keys(study: Study, films: pd.DataFrame, view: int | None) -> list[str]:
    return [f"{study.spec.data.seed}/{digest}/{view}" for digest in films["digest"]]


def _kept(study: Study, run: Run, films: pd.DataFrame) -> Tensor:
    """The lungs or, where their mask is unusable, the whole film."""
    masks = torch.from_numpy(study.masks_of_training(run).usable(films)).to(study.device)
    return masks | ~masks.any(dim=(1, 2), keepdim=True)


def _amid_others(study: Study, run: Run, films: pd.DataFrame, images: Tensor, keys: list[str]) -> Tensor:
    """A donor is drawn without regard to class, so the surroundings say nothing of the label."""
    usable = np.flatnonzero(study.masks_of_training(run).faults == "")
    donors = study.films.train.iloc[[stream("donor", key).choice(usable) for key in keys]]
    return with_surroundings(
        images, _kept(study, run, films), study.images(donors), _kept(study, run, donors)
    )
