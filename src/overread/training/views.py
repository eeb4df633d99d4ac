"""Films as a run learns from them: plain, or in one of its augmented views."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from overread.devices import to_device
from overread.edits.swap import widened
from overread.films.film_set import FilmSet
from overread.films.masks import Masks
from overread.runtime import Runtime
from overread.streams import stream, stream_seed
from overread.training.augment import augment
from overread.training.grid import Run
from overread.training.trainer import Examples


@dataclass(frozen=True)
class Views:
    """Any run of a cohort can stand for it. A `view` of None is the films as they are."""

    run: Run
    training: FilmSet
    validation: FilmSet
    masks: Masks | None  # of the training films
    seed: int
    runtime: Runtime

    @property
    def device(self) -> torch.device:
        return self.runtime.device

    def training_precision(self) -> torch.autocast:
        return self.runtime.training_precision(bool(self.run.recipe.bfloat16))

    def inputs(self, films: FilmSet, view: int | None) -> Tensor:
        images = films.images(self.device)
        if view is not None:
            if self.run.remedy.edit:
                images = self._edited(films, images, self._keys(films, view))
            images = augment(images, self._keys(films, view), self.run.recipe.augmentation)
        return self.run.blueprint.normalise(images)

    def examples(self, films: FilmSet, view: int | None) -> Examples:
        def masks(rows: np.ndarray) -> Tensor:
            geometry = self.run.recipe.augmentation.model_copy(update={"jitter": 0})
            return augment(widened(self.lungs(films[rows])), self._keys(films[rows], view), geometry)

        if self.run.remedy.paired and view is not None:
            return Examples(
                lambda rows: self._twice(films[rows], view),
                films.targets(self.device),
                paired=True,
                strata=films.strata,
            )
        penalised = self.run.remedy.penalised and view is not None
        return Examples(
            lambda rows: self.inputs(films[rows], view),
            films.targets(self.device),
            masks if penalised else None,
            strata=films.strata,
        )

    def lungs(self, films: FilmSet) -> Tensor:
        """The lungs or, where their mask is unusable, the whole film."""
        assert self.masks
        masks = to_device(self.masks.usable(films), self.device)
        return masks | ~masks.any(dim=(1, 2), keepdim=True)

    def _twice(self, films: FilmSet, view: int) -> Tensor:
        """A film can come up many times in an epoch, so its draws depend on its batch too."""
        batch = stream_seed(*self._keys(films, view))
        keys = [f"{batch}/{place}" for place in range(2 * len(films))]
        return self.run.blueprint.normalise(self._edited(films, films.images(self.device), keys))

    def _edited(self, films: FilmSet, images: Tensor, keys: list[str]) -> Tensor:
        """As the remedy edits them. Donors are of any class, so surroundings say nothing of the label."""
        assert self.masks and self.run.remedy.edit
        usable = np.flatnonzero(self.masks.faults == "")
        drawn = self.training[[stream("donor", key).choice(usable) for key in keys]]
        donors = drawn.images(self.device), self.lungs(drawn)
        return self.run.remedy.edit(images, self.lungs(films), donors, keys)

    def _keys(self, films: FilmSet, view: int | None) -> list[str]:
        return [f"{self.seed}/{digest}/{view}" for digest in films.table["digest"]]
