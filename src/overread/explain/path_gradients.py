"""Integrated Gradients and GradientSHAP: gradients averaged along paths from references."""

import numpy as np
import torch
from torch import Tensor, nn

from overread.arrays import chunks
from overread.errors import InputError
from overread.explain.attribution import Attribution
from overread.explain.prepare import (
    Prepared,
    Target,
    as_references,
    batch_size_for,
    exact_gradients,
    given_targets,
    prepare,
    resolve_targets,
)
from overread.streams import stream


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
    batch_size: int | None = None,
) -> Attribution:
    """φ = (x - b) ∘ ∫₀¹ ∇f(b + t(x - b)) dt, by Gauss-Legendre quadrature.

    `baseline` is in the model's input space: a number, one image, or one image per input.
    """
    prepared = prepare(model, inputs)
    batch_size = batch_size or batch_size_for(inputs)
    given = torch.as_tensor(baseline)
    baselines = as_references(
        given.expand(inputs.shape[1:]) if given.ndim == 0 else given, inputs, "baseline"
    )
    if len(baselines) not in (1, len(inputs)):
        raise InputError(f"Give one baseline, or one for each of the {len(inputs)} images.")
    positions, weights = gauss_legendre(steps)
    baseline_of = torch.arange(len(inputs)) % len(baselines)
    paths = baseline_of[:, None].expand(-1, steps)
    positions = positions.expand(len(inputs), -1)
    return _along_paths(prepared, inputs, baselines, target, paths, positions, weights, batch_size)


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
    batch_size = batch_size or batch_size_for(inputs)
    return _along_paths(prepared, inputs, background, target, paths, positions, weights, batch_size)


def _along_paths(
    model: Prepared,
    inputs: Tensor,
    references: Tensor,
    target: Target,
    paths: Tensor,
    positions: Tensor,
    weights: Tensor,
    batch_size: int,
) -> Attribution:
    """Σₖ weightₖ (x - rₖ) ∘ ∇f(rₖ + positionₖ (x - rₖ)), where paths[image, k] picks rₖ."""
    logits = model.logits(inputs, batch_size)
    targets = resolve_targets(given_targets(target, len(inputs)), logits)
    reference_logits = model.logits(references, batch_size)
    per_point = (-1, *[1] * (inputs.ndim - 1))
    values = torch.zeros(inputs.shape, dtype=model.dtype)
    for index, image in enumerate(inputs):
        for part in chunks(len(weights), batch_size):
            starts = model.place(references[paths[index, part]])
            difference = model.place(image) - starts
            points = (
                starts + model.place(positions[index, part]).view(per_point) * difference
            ).requires_grad_()
            (gradients,) = torch.autograd.grad(model(points)[:, targets[index]].sum(), points)
            values[index] += (
                (model.place(weights[part]).view(per_point) * difference * gradients).sum(0).cpu()
            )
    start = (reference_logits[paths, targets[:, None]] * weights).sum(dim=1)
    change = logits.gather(1, targets[:, None])[:, 0] - start.to(model.dtype)
    return Attribution(values, targets, model.own_outputs(logits), change)
