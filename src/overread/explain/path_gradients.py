"""Integrated Gradients and GradientSHAP: gradients averaged along paths from references."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn

from overread.devices import rows_of
from overread.errors import InputError
from overread.explain.attribution import Attribution
from overread.explain.prepare import (
    Prepared,
    Target,
    as_references,
    exact_gradients,
    given_targets,
    prepare,
    resolve_targets,
)
from overread.streams import stream

PANELS_AT_ONCE = 4


def gauss_legendre(nodes: int) -> tuple[Tensor, Tensor]:
    """Positions and weights that integrate over [0, 1]."""
    positions, weights = np.polynomial.legendre.leggauss(nodes)
    return torch.from_numpy((positions + 1) / 2), torch.from_numpy(weights / 2)


@exact_gradients()
def integrated_gradients(
    model: nn.Module,
    inputs: Tensor,
    baseline: Tensor | float,
    target: Target = None,
    *,
    steps: int = 50,
    tolerance: float | None = None,
    most_steps: int = 400,
    batch_size: int | None = None,
) -> Attribution:
    """φ = (x - b) ∘ ∫₀¹ ∇f(b + t(x - b)) dt, by Gauss-Legendre quadrature.

    `baseline` is in the model's input space: a number, one image, or one image per input. With a
    `tolerance`, a map whose residual is over that share of its change gets more steps, up to `most_steps`.
    """
    prepared = prepare(model, inputs)
    given = torch.as_tensor(baseline)
    baselines = as_references(
        given.expand(inputs.shape[1:]) if given.ndim == 0 else given, inputs, "baseline"
    )
    if len(baselines) not in (1, len(inputs)):
        raise InputError(f"Give one baseline, or one for each of the {len(inputs)} images.")
    logits = prepared.logits(inputs, batch_size)
    targets = resolve_targets(given_targets(target, len(inputs)), logits)
    baseline_of = torch.arange(len(inputs)) % len(baselines)
    starts = prepared.logits(baselines, batch_size)[baseline_of]
    changes = (logits - starts).gather(1, targets[:, None])[:, 0]
    values = torch.zeros(inputs.shape, dtype=prepared.dtype)
    for index, image in enumerate(inputs):
        start = baselines[index % len(baselines), None]
        path = _Path(prepared, start, image, int(targets[index]), batch_size)
        if tolerance is None:
            values[index] = path.integral(*gauss_legendre(steps))
        else:
            values[index] = _refined(path, steps, most_steps, changes[index], tolerance)
    return Attribution(values, targets, prepared.own_outputs(logits), changes)


@exact_gradients()
def gradient_shap(
    model: nn.Module,
    inputs: Tensor,
    background: Tensor,
    target: Target = None,
    *,
    samples: int = 50,
    seed: int = 0,
    batch_size: int | None = None,
) -> Attribution:
    """φ = E[(x - r) ∘ ∇f(r + t(x - r))] over backgrounds r and t ~ U(0, 1).

    The draws are stratified and depend only on `seed` and an image's place in the batch, so two
    models explained with one seed differ by their weights and not by sampling.
    """
    prepared = prepare(model, inputs)
    background = as_references(background, inputs, "background")
    draws = [stream("gradient_shap", seed, index) for index in range(len(inputs))]
    paths = torch.tensor(np.stack([np.resize(each.permutation(len(background)), samples) for each in draws]))
    positions = torch.tensor(np.stack([each.permutation(samples) + each.random(samples) for each in draws]))
    positions /= samples
    weights = torch.full((samples,), 1 / samples, dtype=torch.float64)
    logits = prepared.logits(inputs, batch_size)
    targets = resolve_targets(given_targets(target, len(inputs)), logits)
    values = torch.zeros(inputs.shape, dtype=prepared.dtype)
    for index, image in enumerate(inputs):
        path = _Path(prepared, rows_of(background, paths[index]), image, int(targets[index]), batch_size)
        values[index] = path.integral(positions[index], weights)
    start = prepared.logits(background, batch_size)[paths, targets[:, None]].mean(dim=1)
    change = logits.gather(1, targets[:, None])[:, 0] - start
    return Attribution(values, targets, prepared.own_outputs(logits), change)


@dataclass(frozen=True)
class _Path:
    """Straight lines to an image: from one start, or from another start for each position."""

    model: Prepared
    starts: Tensor
    image: Tensor
    target: int
    batch_size: int | None

    def along(self, positions: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """A batch at a time, on the device: its part, f, and (x - r) ∘ ∇f, at each r + position·(x - r)."""

        def slopes(part: slice) -> tuple[slice, Tensor, Tensor]:
            starts = self.model.place(self.starts if len(self.starts) == 1 else self.starts[part])
            difference = self.model.place(self.image) - starts
            steps = self.model.place(positions[part]).view(-1, *[1] * self.image.ndim)
            points = (starts + steps * difference).requires_grad_()
            scores = self.model(points)[:, self.target]
            (gradients,) = torch.autograd.grad(scores.sum(), points)
            return part, scores.detach(), difference * gradients

        return self.model.runtime.in_batches(slopes, len(positions), self.starts, self.batch_size)

    def integral(self, positions: Tensor, weights: Tensor) -> Tensor:
        weights = self.model.place(weights)
        terms = (torch.tensordot(weights[part], slopes, 1) for part, _, slopes in self.along(positions))
        return reduce(torch.add, terms).cpu()

    def sampled(self, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """At each position: f and the sum of its slopes on the CPU, and the slopes on the device."""
        _, all_scores, all_slopes = zip(*self.along(positions), strict=True)
        slopes = torch.cat(all_slopes)
        scores, sums = torch.stack([torch.cat(all_scores), slopes.flatten(1).sum(dim=1)]).cpu().double()
        return scores, sums, slopes


def _refined(path: _Path, steps: int, most_steps: int, change: Tensor, tolerance: float) -> Tensor:
    """Gauss-Legendre's sum if it adds up, or else the trapezoid rule, with its worst panels halved in turn.

    What a panel should add up to is known exactly, as it is the rise in f across it.
    """
    positions, weights = gauss_legendre(steps)
    scores, sums, slopes = path.sampled(positions)
    terms = list(slopes)
    new = positions.new_tensor([0, 1])
    while (weights @ sums - change).abs() > tolerance * change.abs() and len(positions) + len(
        new
    ) <= most_steps:
        new_scores, new_sums, slopes = path.sampled(new)
        positions = torch.cat([positions, new])
        scores = torch.cat([scores, new_scores])
        sums = torch.cat([sums, new_sums])
        terms = [*terms, *slopes]
        order = positions.argsort()
        left = order[:-1]
        right = order[1:]
        widths = positions[right] - positions[left]
        weights = torch.zeros_like(positions).index_add(0, left, widths / 2).index_add(0, right, widths / 2)
        errors = widths * (sums[left] + sums[right]) / 2 - (scores[right] - scores[left])
        new = (positions[left] + widths / 2)[errors.abs().argsort(descending=True)[:PANELS_AT_ONCE]]
    weighted = (weight * term for weight, term in zip(weights.tolist(), terms, strict=True))
    return reduce(torch.add, weighted).cpu()
