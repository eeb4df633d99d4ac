"""Logits on films that were saved again, resized or retoned, as they may be on their way to a model."""

from dataclasses import dataclass

import numpy as np
import torch

from overread.arrays import chunks
from overread.edits.causes import pairs_at_once
from overread.evidence.batch_runner import BatchRunner
from overread.evidence.causes import trial_of
from overread.evidence.predictions import ScoredClassifier
from overread.evidence.probes import PairBatch, Probe
from overread.films.masks import Masks
from overread.measures.classification import calls
from overread.measures.intervals import Estimate, Resampling
from overread.probes.interim_analyses import Logits, until_clear
from overread.probes.shortcuts import Trial
from overread.runfolder.jobs import Task, job, read_json


@dataclass(frozen=True)
class Edited:
    """One classifier's logits on the films of the first pairs, as they are and under one edit."""

    before: np.ndarray
    after: np.ndarray
    rows: np.ndarray
    thresholds: np.ndarray | None
    patients: Resampling

    @classmethod
    def of(
        cls,
        scored: ScoredClassifier,
        masks: Masks,
        trial: Trial,
        logits: np.ndarray,
        count: int | None = None,
    ) -> "Edited":
        pairs = trial.pairs[: count or logits.shape[1]]
        rows = np.r_[pairs.p, pairs.q]
        patients = Resampling(masks.films.groups[rows], trial.tails[len(pairs)])
        return cls(
            scored.logits[rows], np.concatenate(logits[:, : len(pairs)]), rows, scored.thresholds, patients
        )

    @property
    def changed(self) -> np.ndarray:
        return (calls(self.after[None], self.thresholds) != calls(self.before[None], self.thresholds))[0]

    @property
    def rate(self) -> Estimate:
        return self.patients.rate(self.changed[None])


@job("handling", version=2, together=True)
def perturb(
    out: dict[ScoredClassifier, Task],
    masks: Masks,
    probes: tuple[Probe, ...],
    count: int | None,
    stop_early: bool,
    bar: float,
) -> None:
    """Stores each probe's logits, on as many pairs as put every edit under the bar, or one over it.

    A model that a shortcut has ruled out gets the first interim analysis alone.
    """
    trial = trial_of(masks, count, stop_early)
    runner = BatchRunner([each.model for each in out])
    edits = {each.name: each.edit for each in probes}

    def score(name: str, part: slice, active: list[ScoredClassifier]) -> dict[ScoredClassifier, np.ndarray]:
        pairs = trial.pairs[part]
        models = [each.model for each in active]
        batches = (
            PairBatch(masks.films, masks, pairs[some], torch.empty(0), runner.device)
            for some in chunks(len(pairs), pairs_at_once(runner.batch_size))
        )
        found = [runner.logits(edits[name](batch), models) for batch in batches]
        return {
            each: np.concatenate([batch[each.model].unflatten(0, (2, -1)) for batch in found], axis=1)
            for each in active
        }

    def still_open(scored: ScoredClassifier, logits: Logits) -> list[str]:
        rates = {name: Edited.of(scored, masks, trial, each).rate for name, each in logits.items()}
        ruled_out = scored.causes and read_json(scored.causes.folder / "result.json")["failed"]
        if any(rate.low > bar for rate in rates.values()) or (rates and ruled_out):
            return []
        return [name for name in edits if not (name in rates and rates[name].high < bar)]

    for scored, logits in until_clear(
        out, trial.tails if len(trial.pairs) else [], still_open, score
    ).items():
        with out[scored].writing() as folder:
            np.savez(folder / "logits.npz", allow_pickle=False, **logits)
