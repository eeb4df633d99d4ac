"""Logits on edited copies of pairs of films."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from overread.arrays import chunks
from overread.classifier.classifiers import Classifier
from overread.devices import CPU, to_device
from overread.edits.causes import pairs_at_once
from overread.edits.swap import widened
from overread.evidence.batch_runner import BatchRunner
from overread.evidence.explainers import median_film
from overread.films.film_set import FilmSet
from overread.films.masks import Masks
from overread.probes.swap import Pairs, pair_films
from overread.progress import track
from overread.runfolder.jobs import Task, job


class PairBatch:
    """What an edit works from: the films p of some pairs, followed by their films q."""

    def __init__(
        self, films: FilmSet, masks: Masks, pairs: Pairs, filler: Tensor, device: torch.device = CPU
    ) -> None:
        self.films = films[np.r_[pairs.p, pairs.q]]
        self.device = device
        self.filler = filler  # the median film, on the device
        self._masks = masks

    @cached_property
    def images(self) -> Tensor:
        return self.films.images(self.device)

    @cached_property
    def masks(self) -> Tensor:
        return to_device(self._masks.of(self.films), self.device)

    @cached_property
    def partners(self) -> Tensor:
        return self.images.roll(len(self.films) // 2, 0)

    @cached_property
    def either(self) -> Tensor:
        return self.masks | self.masks.roll(len(self.films) // 2, 0)

    @cached_property
    def union(self) -> Tensor:
        """Weights that are 1 on the lungs of either film of a pair."""
        return widened(self.either)


@dataclass(frozen=True)
class Probe:
    """An edit, under a name. Raise `version` whenever it would give other films."""

    name: str
    edit: Callable[[PairBatch], Tensor]
    version: int = 1

    @property
    def fingerprint(self) -> list[object]:
        return [self.name, self.version]


def pairs_of(films: FilmSet, masks: Masks) -> Pairs:
    """Of the films that have a usable mask, the most telling first."""
    usable = np.flatnonzero(masks.faults == "")
    return pair_films(films.labels[usable], films.groups[usable]).among(usable)


@job("probe", version=2, together=True)
def probe(
    out: dict[Classifier, Task],
    films: FilmSet,
    masks: Masks,
    references: FilmSet,
    probes: tuple[Probe, ...],
    count: int,
) -> None:
    """Stores each probe's logits [2, pairs, classes] on the first pairs: for film p, and for film q."""
    runner = BatchRunner(list(out))
    pairs = pairs_of(films, masks)[:count]
    filler = median_film(references.images(runner.device))
    logits: dict[Classifier, dict[str, list[Tensor]]] = {model: defaultdict(list) for model in out}
    for part in track(chunks(len(pairs), pairs_at_once(runner.batch_size)), f"Probing {runner.name}"):
        batch = PairBatch(films, masks, pairs[part], filler, runner.device)
        for each in probes:
            for model, found in runner.logits(each.edit(batch)).items():
                logits[model][each.name].append(found.unflatten(0, (2, -1)))
    for model, task in out.items():
        with task.writing() as folder:
            arrays = {name: torch.cat(parts, dim=1).numpy() for name, parts in logits[model].items()}
            np.savez(folder / "logits.npz", allow_pickle=False, **arrays)
