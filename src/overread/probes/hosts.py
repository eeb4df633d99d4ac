"""One model on the pairs of films of two classes, which serve as hosts for the cues that sway tries."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from overread.edits.causes import Sample
from overread.probes.swap import Pairs, scores_of_changed

MaskedEdit = Callable[[Tensor, Tensor], Tensor]  # films [N, 1, H, W] and their masks, to films
TYPICAL_OF = 32  # pairs


@dataclass(frozen=True)
class Cue:
    """Two edits that leave a film's disease alone. One should lower the score, and the other raise it."""

    name: str
    lowering: MaskedEdit
    raising: MaskedEdit
    donors: Collection[int] = ()  # the patient pairs that it was found in


@dataclass(frozen=True)
class Hosts:
    """A score is the logit of the higher class less that of the lower.

    Attributes:
        films: What the pairs' rows are of.
        score: Gives some films' scores.
        unedited: The scores [2, pairs] of the films p, and of the films q.
    """

    pairs: Pairs
    films: Sample
    score: Callable[[Tensor], np.ndarray]
    unedited: np.ndarray

    @cached_property
    def rows(self) -> np.ndarray:
        """[2, pairs]: the films p, and the films q."""
        return np.stack([self.pairs.p, self.pairs.q])

    @cached_property
    def gap(self) -> float:
        return float(np.mean(self.unedited[0] - self.unedited[1]))

    @cached_property
    def typical_lungs(self) -> Tensor:
        """[H, W]: where most films have lung. A mask may miss a dense lung, whose disease is no cue."""
        return self.films.to_edit(self.rows[:, :TYPICAL_OF].ravel())[1].float().mean(dim=0) > 0.5

    def apart_from(self, patient_pairs: Collection[int]) -> np.ndarray:
        """The places of the pairs of all other patients."""
        return np.flatnonzero(~np.isin(self.pairs.patient_pair, list(patient_pairs)))

    def under(self, cue: Cue, places: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """The scores [2, places] and the films, with each film pushed towards its partner's class."""
        higher, lower = (self.films.to_edit(rows) for rows in self.rows[:, places])
        edited = torch.cat([cue.lowering(*higher), cue.raising(*lower)])
        changed, found = scores_of_changed(torch.cat([higher[0], lower[0]]), edited, self.score)
        scores = self.unedited[:, places].flatten()
        if found is not None:
            scores[changed] = found
        return scores.reshape(2, -1), edited.unflatten(0, (2, -1))


def towards_other_class(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[2, pairs]: how far the scores of the films p fell, and how far those of the films q rose."""
    return np.stack([before[0] - after[0], after[1] - before[1]])
