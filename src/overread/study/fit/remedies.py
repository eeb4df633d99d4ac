"""The table of remedies: ways to train that are meant to leave a better model.

A wrong name is looked up here before torch is imported, so each edit imports its own tools.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from overread.errors import InputError
from overread.models import CONSENSUS_MEMBERS
from overread.streams import stream

if TYPE_CHECKING:
    from torch import Tensor

    from overread.films.film_set import FilmSet
    from overread.study.fit.views import Views


@dataclass(frozen=True)
class Remedy:
    """Raise `version` whenever it would train another model."""

    name: str
    version: int = 1
    needs_masks: bool = False
    # Changes some training films' images before they are augmented. Each film has a key for its draws.
    edit: Callable[[Views, FilmSet, Tensor, list[str]], Tensor] | None = None
    penalised: bool = False  # whether the input's gradient outside the lungs joins the loss
    paired: bool = False  # whether `edit` gets two keys a film at every step, and stands in for augmentation
    members: int = 0  # plain runs whose logits it averages

    @property
    def can_bank(self) -> bool:
        """A bank gives no gradients at the image, and holds one view of a film for a whole epoch."""
        return not (self.penalised or self.paired)


def _donors(views: Views, keys: list[str]) -> tuple[Tensor, Tensor]:
    """Images and masks. They are drawn without regard to class, so surroundings say nothing of the label."""
    assert views.masks
    usable = np.flatnonzero(views.masks.faults == "")
    donors = views.training[[stream("donor", key).choice(usable) for key in keys]]
    return donors.images(views.device), views.lungs(donors)


def amid_others(views: Views, films: FilmSet, images: Tensor, keys: list[str]) -> Tensor:
    from overread.edits.swap import with_surroundings

    return with_surroundings(images, views.lungs(films), *_donors(views, keys))


def drawn_anew(views: Views, films: FilmSet, images: Tensor, keys: list[str]) -> Tensor:
    from overread.edits.scrambling import scrambled

    draws = [stream("scrambling", key) for key in keys]
    return scrambled(images, views.lungs(films), *_donors(views, keys), draws)


NO_REMEDY = Remedy("none")
REMEDIES = {
    each.name: each
    for each in (
        NO_REMEDY,
        Remedy("swap", needs_masks=True, edit=amid_others),
        Remedy("robust", needs_masks=True, edit=drawn_anew, paired=True),
        Remedy("rrr", needs_masks=True, penalised=True),
        Remedy("consensus", members=CONSENSUS_MEMBERS),
    )
}


def remedies_named(names: Collection[str]) -> list[Remedy]:
    """In the table's order."""
    if unknown := set(names) - set(REMEDIES):
        raise InputError(f"There is no remedy {min(unknown)!r}. Choose from {', '.join(REMEDIES)}.")
    return [remedy for name, remedy in REMEDIES.items() if name in names]
