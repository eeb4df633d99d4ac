"""The edits behind the four causes of a shortcut. Each leaves a film's disease as it is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score
from torch import Tensor

from overread.devices import CPU, to_device
from overread.edits.objects import without_objects
from overread.edits.style import Edit, grain, plain_surroundings, reframing, restyling
from overread.edits.swap import blend, widened

FITS = {"acquisition": restyling, "framing": reframing}
CAUSES = ("outside", *FITS, "objects")
IN_TRAINING = " in training"  # after a cause, for the edit that is fitted on the training films
Fitted = dict[tuple[str, int, int], Edit]  # by probe, and the classes that it redraws from and to
MOST_FITTED = 300
FEWEST_FITTED = 5  # patients of a class
UNMATCHED_AUC = 0.8
PAIRS_AT_ONCE = 16  # or more, to fill a larger batch


def pairs_at_once(batch_size: int) -> int:
    return max(PAIRS_AT_ONCE, batch_size // 2)


@dataclass(frozen=True)
class Sample:
    """Films with usable masks. `read` gives some rows' films [N, 1, H, W] and masks [N, H, W] on a device."""

    read: Callable[[np.ndarray, torch.device], tuple[Tensor, Tensor]]
    labels: np.ndarray
    rows: np.ndarray  # one for each patient of each class, in random order
    device: torch.device = CPU  # the model's
    pairs_at_once: int = PAIRS_AT_ONCE

    def to_edit(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """On the model's device, but for MPS, whose Fourier transforms and resampling are not relied on."""
        return self.read(rows, CPU if self.device.type == "mps" else self.device)

    def to_fit(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.read(rows, CPU)

    def of_class(self, label: int) -> np.ndarray:
        return self.rows[self.labels[self.rows] == label][:MOST_FITTED]


class Editor:
    """Redraws each film of a pair as its partner's class tends to be drawn."""

    def __init__(self, test: Sample, training: Sample | None = None, fitted: Fitted | None = None) -> None:
        """`fitted` holds the edits that another editor of the same films has fitted, and gains this one's."""
        self.test = test
        self.samples = dict.fromkeys(FITS, test)
        if training:
            self.samples |= {cause + IN_TRAINING: training for cause in FITS}
        self.probes = ["outside", *self.samples, "objects"]
        self._edits: Fitted = {} if fitted is None else fitted

    def edited(self, probe: str, p: np.ndarray, q: np.ndarray) -> tuple[Tensor, Tensor]:
        """The films p and then the films q, before and after."""
        rows = np.r_[p, q]
        films, masks = self.test.to_edit(rows)
        if probe == "outside":
            return films, blend(films, films.roll(len(p), 0), widened(masks | masks.roll(len(p), 0)))
        if probe == "objects":
            return films, without_objects(films, masks)
        moves = np.c_[self.test.labels[rows], self.test.labels[np.r_[q, p]]]
        after = films.clone()
        for move in np.unique(moves, axis=0):
            among = to_device(np.flatnonzero((moves == move).all(axis=1)), films.device)
            after[among] = self._edit(probe, *move.tolist())(films[among])
        return films, after

    def _edit(self, probe: str, source: int, target: int) -> Edit:
        if (probe, source, target) not in self._edits:
            sample = self.samples[probe]
            fit = FITS[probe.removesuffix(IN_TRAINING)]
            first = sample.of_class(source)
            second = sample.of_class(target)
            enough = min(len(first), len(second)) >= FEWEST_FITTED
            self._edits[probe, source, target] = (
                fit(*sample.to_fit(first), *sample.to_fit(second)) if enough else torch.clone
            )
        return self._edits[probe, source, target]

    @cached_property
    def unmatched(self) -> bool:
        """Whether fine detail outside the lungs still tells two classes apart, whichever is redrawn."""
        pairs = {
            (min(source, target), max(source, target))
            for probe, source, target in self._edits
            if probe == "acquisition"
        }
        return any(self._told_apart(a, b) and self._told_apart(b, a) for a, b in pairs)

    def _told_apart(self, source: int, target: int) -> bool:
        films, masks = self.test.to_fit(self.test.of_class(source))
        others, other_masks = self.test.to_fit(self.test.of_class(target))
        if min(len(films), len(others)) < 2 * FEWEST_FITTED:
            return False
        own, theirs = plain_surroundings(films, masks, others, other_masks)
        films, others = (
            (each * 255).round() / 255 for each in (self._edit("acquisition", source, target)(films), others)
        )
        values = torch.cat([grain(films, own), grain(others, theirs)])
        judge = LinearDiscriminantAnalysis("lsqr", "auto")
        sides = np.arange(len(values)) < len(films)
        return cross_val_score(judge, values.numpy(), sides, scoring="roc_auc").mean() > UNMATCHED_AUC
