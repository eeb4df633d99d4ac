"""The lung swap: how much of a model's separation of the classes comes from outside the lungs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, count, zip_longest

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from overread.arrays import chunks
from overread.devices import to_device
from overread.edits.swap import blend, widened
from overread.errors import InputError
from overread.explain.prepare import prepare
from overread.measures.focus import binary
from overread.measures.intervals import TAIL, UNDEFINED, Estimate, Resampling, ratio
from overread.streams import stream

UNCHANGED = 0.5 / 255
Patient = tuple[object, list[int]]  # a name, and the positions of the films of one class


@dataclass(frozen=True)
class Pairs:
    """Positions of a film p and a film q of a lower class. `patient_pair` numbers their two patients."""

    p: np.ndarray
    q: np.ndarray
    patient_pair: np.ndarray

    def __len__(self) -> int:
        return len(self.p)

    def __getitem__(self, part: slice | np.ndarray) -> "Pairs":
        return Pairs(self.p[part], self.q[part], self.patient_pair[part])

    def of_classes(self, labels: np.ndarray, classes: tuple[int, int]) -> np.ndarray:
        """The places of the pairs of these two classes, the higher first."""
        return np.flatnonzero((labels[self.p] == classes[0]) & (labels[self.q] == classes[1]))

    def among(self, positions: np.ndarray) -> "Pairs":
        """The same pairs in a longer list of films, where these stand at `positions`."""
        return Pairs(positions[self.p], positions[self.q], self.patient_pair)


@dataclass(frozen=True)
class LungSwap:
    """`outside` and `total` hold each pair's value. The share is NaN if the classes are not separated."""

    outside_share: float
    low: float
    high: float
    outside: np.ndarray
    total: np.ndarray
    pairs: Pairs


def class_pairs(labels: np.ndarray) -> list[tuple[int, int]]:
    """Every two of the classes that occur, the higher first."""
    return [(higher, lower) for lower, higher in combinations(np.unique(labels).tolist(), 2)]


def pair_films(labels: np.ndarray, groups: np.ndarray) -> Pairs:
    """For every two classes, pairs their patients in the order given, and then those patients' films.

    Within two classes no patient is in two patient pairs, so those can be resampled. The class pairs take
    turns, and each patient pair's first films come before any second ones. So the start of the list is the
    most telling sample.
    """
    rows = pd.Series(np.arange(len(labels)))
    patients = {
        label: [(patient, each.tolist()) for patient, each in films.groupby(groups[films], sort=False)]
        for label, films in rows.groupby(labels)
    }
    numbers = count()
    by_class_pair = []
    for higher, lower in class_pairs(labels):
        matched = zip(_pair_patients(patients[higher], patients[lower]), numbers, strict=False)
        by_class_pair.append(_in_turn([(p, q, number) for p, q in films] for films, number in matched))
    return Pairs(*np.array(_in_turn(by_class_pair), dtype=int).reshape(-1, 3).T)


def _pair_patients(higher: list[Patient], lower: list[Patient]) -> Iterator[list[tuple[int, int]]]:
    """The pairs of films of each patient pair. A patient with films of both classes is used once."""
    taken = set()

    def untaken(patients: list[Patient]) -> Iterator[list[int]]:
        for patient, films in patients:
            if patient not in taken:
                taken.add(patient)
                yield films

    for firsts, seconds in zip(untaken(higher), untaken(lower), strict=False):
        yield list(zip(firsts, seconds, strict=False))


def _in_turn(lists: Iterable[list[tuple[int, int, int]]]) -> list[tuple[int, int, int]]:
    return [pair for turn in zip_longest(*lists) for pair in turn if pair]


def scores_of_changed(
    before: Tensor, after: Tensor, score: Callable[[Tensor], np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Whether an edit changed each film enough to score it again, and those films' scores, if any did."""
    changed = (after - before).abs().amax(dim=(1, 2, 3)) > UNCHANGED
    if after.is_cpu:
        return changed.numpy(), score(after[changed]) if changed.any() else None
    scores = score(after)  # all of them, as to ask first would wait for the device twice
    flags = changed.cpu().numpy()
    return flags, scores[flags]


def margins(logits: np.ndarray, labels: np.ndarray, pairs: Pairs) -> np.ndarray:
    """s: the logit of p's class less that of q's, from logits [..., pairs, classes]."""
    rows = np.arange(len(pairs))
    return logits[..., rows, labels[pairs.p]].astype(np.float64) - logits[..., rows, labels[pairs.q]]


def exchanged(p: np.ndarray, q: np.ndarray, pq: np.ndarray, qp: np.ndarray) -> np.ndarray:
    """½[(s(p) - s(pq)) + (s(qp) - s(q))]: the Shapley value of what pq takes from q, and qp from p."""
    return (p - pq + qp - q) / 2


def share_of_total(
    part: np.ndarray, total: np.ndarray, patient_pairs: np.ndarray, tail: float = TAIL
) -> Estimate:
    """mean part / mean total, from values [seeds, pairs]. Undefined if a total's interval includes 0."""
    if not len(patient_pairs):
        return UNDEFINED
    resampling = _resampling(tuple(patient_pairs.tolist()), tail)
    totals = resampling.mean(total)
    intervals = [resampling.estimate(each[None]) for each in totals]
    if not all(each.low > 0 or each.high < 0 for each in intervals):
        return UNDEFINED
    return resampling.estimate(ratio(resampling.mean(part), totals))


@lru_cache(maxsize=4)
def _resampling(patient_pairs: tuple[int, ...], tail: float) -> Resampling:
    """Kept, as each interim analysis asks for the same draws many times."""
    return Resampling(patient_pairs, tail)


def shares_by_class_pair(
    part: np.ndarray, total: np.ndarray, pairs: Pairs, labels: np.ndarray, tail: float = TAIL
) -> dict[tuple[int, int], Estimate]:
    """`share_of_total` for every two classes. They share the `tail`, as the worst of them is reported."""
    places = {classes: pairs.of_classes(labels, classes) for classes in class_pairs(labels)}
    return {
        classes: share_of_total(part[:, each], total[:, each], pairs.patient_pair[each], tail / len(places))
        for classes, each in places.items()
    }


def magnitude(share: Estimate) -> float:
    return float(np.nan_to_num(abs(share.value), nan=-1))


def one_per_patient(rows: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return rows[~pd.DataFrame({"label": labels[rows], "group": groups[rows]}).duplicated().to_numpy()]


def checked_pairs(
    inputs: Tensor, masks: ArrayLike, labels: ArrayLike, groups: ArrayLike | None, classes: int
) -> tuple[Tensor, np.ndarray, np.ndarray, Pairs]:
    """From a caller's arrays: the masks, the labels, a usable film of each patient, and the pairs."""
    masks, labels, groups = (
        np.asarray(each.cpu() if isinstance(each, Tensor) else each)
        for each in (masks, labels, np.arange(len(inputs)) if groups is None else groups)
    )
    lungs = torch.from_numpy(np.array(binary(masks[:, 0] if masks.shape[1:2] == (1,) else masks)))
    if inputs.ndim != 4 or lungs.shape != (len(inputs), *inputs.shape[2:]):
        raise InputError(
            f"Inputs must be [N, C, H, W] and masks [N, H, W], not {tuple(inputs.shape)} and {masks.shape}."
        )
    if not labels.shape == groups.shape == (len(inputs),) or pd.isna(groups).any():
        raise InputError(f"Give one label, and one group if any, for each of the {len(inputs)} images.")
    if not np.isin(labels, range(classes)).all():
        raise InputError(f"Labels must be the model's class numbers, 0 to {classes - 1}.")
    labels = labels.astype(int)
    filled = lungs.flatten(1)
    usable = stream("pairs").permutation(np.flatnonzero(filled.any(dim=1) & ~filled.all(dim=1)))
    pairs = pair_films(labels[usable], groups[usable]).among(usable)
    if not len(pairs):
        raise InputError(
            "The swap needs patients of two classes, with masks that are neither empty nor full."
        )
    return lungs, labels, one_per_patient(usable, labels, groups), pairs


def lung_swap(
    model: nn.Module, inputs: Tensor, masks: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None
) -> LungSwap:
    """The outside share: 0 if the model tells the classes apart by the lungs alone, and 1 if by the rest.

    With U the widened union of two films' masks, pq = U·p + (1 - U)·q, and qp likewise. The share is the
    mean of ½[(s(p) - s(pq)) + (s(qp) - s(q))] over the mean of s(p) - s(q). `groups` names the patients.
    Of more than two classes, it is the share of the two for which it is largest.
    """
    prepared = prepare(model, inputs)
    lungs, labels, _, pairs = checked_pairs(
        inputs, masks, labels, groups, prepared.logits(inputs[:1]).shape[1]
    )

    scores = []
    for part in map(pairs.__getitem__, chunks(len(pairs), prepared.runtime.batch_size(inputs))):
        p = prepared.place(inputs[part.p])
        q = prepared.place(inputs[part.q])
        union = widened(to_device(lungs[part.p] | lungs[part.q], prepared.device))
        images = (p, q, blend(p, q, union), blend(q, p, union))
        scores.append(margins(np.stack([prepared.logits(each) for each in images]), labels, part))
    s = np.concatenate(scores, axis=1)
    if not np.isfinite(s).all():
        raise InputError("The model's outputs are not finite. Check the inputs for NaN.")
    outside = exchanged(*s)
    total = s[0] - s[1]
    shares = shares_by_class_pair(outside[None], total[None], pairs, labels)
    share = max(shares.values(), key=magnitude)
    return LungSwap(share.value, share.low, share.high, outside, total, pairs)
