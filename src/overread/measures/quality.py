"""Whether an explanation is true to its model (Yeh et al. 2019; Adebayo et al. 2018)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from overread.devices import beside, rows_of
from overread.errors import InputError
from overread.explain.attribution import Attribution
from overread.explain.prepare import prepare
from overread.measures.intervals import ratio
from overread.models.inference import frozen_copy
from overread.streams import stream

Explain = Callable[[Tensor, Tensor], Attribution]  # inputs, targets


def infidelity(
    model: nn.Module,
    inputs: Tensor,
    attribution: Attribution,
    *,
    draws: int = 10,
    deviation: float = 0.1,
    seed: int = 0,
) -> np.ndarray:
    """E[(I·φ - (f(x) - f(x - I)))²] per image, for Gaussian I in the model's input units."""
    if attribution.values.shape != inputs.shape:
        raise InputError(
            "Infidelity needs signed attributions shaped like the inputs, which Grad-CAM's are not."
        )
    prepared = prepare(model, inputs)
    errors = []
    for index, (image, values, target) in enumerate(
        zip(inputs.cpu(), attribution.values, attribution.target, strict=True)
    ):
        noise = image.new_tensor(
            stream("infidelity", seed, index).normal(0, deviation, (draws, *image.shape))
        )
        scores = prepared.logits(torch.cat([image[None], image - noise]))[:, target]
        errors.append(
            ((noise * values).flatten(1).sum(dim=1) - (scores[0] - scores[1:])).square().mean().item()
        )
    return np.array(errors)


def max_sensitivity(
    explain: Explain,
    inputs: Tensor,
    attribution: Attribution,
    *,
    draws: int = 10,
    radius: float = 0.02,
    seed: int = 0,
) -> np.ndarray:
    """max ‖φ(x + δ) - φ(x)‖ / ‖φ(x)‖ per image, for δ uniform within an L∞ radius. NaN for an empty map.

    `explain(inputs, targets)` must be what made `attribution`.
    """
    values = attribution.values.flatten(1)
    moves = []
    for draw in range(draws):
        nudge = beside(stream("sensitivity", seed, draw).uniform(-radius, radius, inputs.shape), inputs)
        moves.append((explain(inputs + nudge, attribution.target).values.flatten(1) - values).norm(dim=1))
    sensitivity = ratio(torch.stack(moves).amax(dim=0).numpy(), values.norm(dim=1).numpy())
    return np.where(attribution.empty.numpy(), np.nan, sensitivity)


def with_shuffled_weights(model: nn.Module) -> nn.Module:
    """A copy that has lost what it learned but keeps each layer's scale, so its outputs stay finite."""
    shuffled = frozen_copy(model)
    for name, weights in shuffled.state_dict().items():
        if weights.ndim > 1:
            order = stream("shuffle", name).permutation(weights.numel())
            weights.copy_(rows_of(weights.flatten(), order).view(weights.shape))
    return shuffled
