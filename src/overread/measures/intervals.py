"""Intervals that combine a bootstrap over patients with a t-interval over seeds.

A measure is computed as *replicates* [seeds, 1 + draws]: column 0 on the films as they are, and
the other columns on resampled patients. Seeds are never resampled, as a handful of them would
make equal models look different far too often.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from overread.streams import stream

LEVEL = 0.95
WEIGHT_VALUES = 2_000_000  # bounds draws × films


@dataclass(frozen=True)
class Estimate:
    """NaN stands for whatever is undefined. `p` tests the value against zero."""

    value: float
    low: float
    high: float
    per_seed: tuple[float, ...]
    p: float = math.nan

    def within(self, lowest: float, highest: float) -> "Estimate":
        """Cut to what the measure can be, which costs no coverage. A few seeds can reach past that."""
        low, high = np.clip([self.low, self.high], lowest, highest).tolist()
        return replace(self, low=low, high=high)


UNDEFINED = Estimate(math.nan, math.nan, math.nan, ())


class Resampling:
    """How often each film counts in each draw of patients. Measures that share one are paired."""

    def __init__(self, groups: Sequence[object] | np.ndarray) -> None:
        names, member = np.unique(np.asarray(groups), return_inverse=True)
        self.patients = len(names)
        draws = int(np.clip(WEIGHT_VALUES // len(member), 200, 2000))
        counts = stream("bootstrap").multinomial(
            self.patients, np.full(self.patients, 1 / self.patients), draws
        )
        self.weights = np.vstack([np.ones(len(member)), counts[:, member]])

    def mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """Replicates of the mean of values [..., films], over those that are finite and `among`."""
        counted = np.isfinite(values) & among
        return ratio(np.where(counted, values, 0.0) @ self.weights.T, counted @ self.weights.T)

    def estimate(self, replicates: np.ndarray) -> Estimate:
        return self._interval(replicates.mean(axis=0), [replicates[:, 0]], replicates[:, 0])

    def proportion(self, replicates: np.ndarray, films: float) -> Estimate:
        """For a measure in [0, 1], on the logit scale. At 0 or 1, Wilson's interval on `films`."""
        plain = self.estimate(replicates)
        value, half = plain.value, (plain.high - plain.low) / 2
        if value < 1e-9 or value > 1 - 1e-9:
            reach = 1 / (1 + films / stats.norm.isf((1 - LEVEL) / 2) ** 2)
            return Estimate(value, max(0, value - reach), min(1, value + reach), plain.per_seed)
        low, high = expit(logit(value) + np.array([-half, half]) / (value * (1 - value)))
        return Estimate(value, float(low), float(high), plain.per_seed)

    def difference(self, first: np.ndarray, second: np.ndarray) -> Estimate:
        """first - second, paired over patients, with each side's seeds as an independent sample."""
        return self._interval(
            first.mean(axis=0) - second.mean(axis=0), [first[:, 0], second[:, 0]], np.empty(0)
        )

    def drop(self, here: np.ndarray, others: "Resampling", there: np.ndarray) -> Estimate:
        """here - there, for the same seeds' models on these patients and on unrelated `others`."""
        columns = min(here.shape[1], there.shape[1])
        # All resamplings start one stream, so one side's draws are taken backwards to keep them apart.
        unrelated = np.c_[there[:, :1], there[:, :-columns:-1]]
        return min(others, self, key=lambda each: each.patients).estimate(here[:, :columns] - unrelated)

    def _interval(
        self, replicates: np.ndarray, seed_samples: list[np.ndarray], per_seed: np.ndarray
    ) -> Estimate:
        value, drawn = float(replicates[0]), replicates[1:][np.isfinite(replicates[1:])]
        seeds = tuple(per_seed.tolist())
        if not math.isfinite(value) or self.patients < 2 or len(drawn) < 0.9 * (len(replicates) - 1):
            return Estimate(value, math.nan, math.nan, seeds)
        parts = [(drawn.var() * self.patients / (self.patients - 1), self.patients - 1)]
        parts += [
            (sample.var(ddof=1) / len(sample), len(sample) - 1) for sample in seed_samples if len(sample) > 1
        ]
        variance = sum(part for part, _ in parts)
        if variance < 1e-24:
            return Estimate(value, value, value, seeds, float(abs(value) < 1e-12))
        freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)  # Welch-Satterthwaite
        half = float(stats.t.isf((1 - LEVEL) / 2, freedom) * math.sqrt(variance))
        p = float(2 * stats.t.sf(abs(value) / math.sqrt(variance), freedom))
        return Estimate(value, value - half, value + half, seeds, p)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN for 0/0 and infinity for x/0, without a warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return numerator / denominator


def jackknife_twins(pair_values: np.ndarray, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """Values [pairs, ...] to one pseudo-value per twin, which can stand as independent seeds.

    Pairs that share a twin are not independent. Two twins give their one pair.
    """
    twins = 1 + max(map(max, pairs))
    if twins < 3:
        return pair_values
    without = [pair_values[[twin not in pair for pair in pairs]].mean(axis=0) for twin in range(twins)]
    return twins * pair_values.mean(axis=0) - (twins - 1) * np.stack(without)
