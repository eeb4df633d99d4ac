"""Occlusion: a map from forward passes alone."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from overread.explain.attribution import Attribution
from overread.explain.grad_cam import upsample
from overread.explain.prepare import Target, given_targets, prepare, resolve_targets

CELLS = 8  # across the image. A window covers two by two, and four windows cover each


@torch.no_grad()
def occlusion(model: nn.Module, inputs: Tensor, baseline: Tensor, target: Target = None) -> Attribution:
    """How far the class's log-odds fall when a window takes the baseline's pixels, and 0 where they rise."""
    prepared = prepare(model, inputs)
    size = (inputs.shape[2], inputs.shape[3])
    windows = torch.zeros((CELLS + 1) ** 2, 1, CELLS, CELLS)
    for window, (row, column) in zip(windows, product(range(CELLS + 1), repeat=2), strict=True):
        window[:, max(row - 1, 0) : row + 1, max(column - 1, 0) : column + 1] = 1
    covers = F.interpolate(prepared.place(windows), size, mode="bilinear")
    baseline = prepared.place(baseline)
    logits = prepared.logits(inputs)
    targets = resolve_targets(given_targets(target, len(inputs)), logits)
    cells = []
    for image, own, chosen in zip(inputs, logits, targets, strict=True):
        scores = torch.cat([own[None], prepared.logits(prepared.place(image).lerp(baseline, covers))])
        odds = scores[:, chosen] - scores[:, torch.arange(len(own)) != chosen].logsumexp(dim=1)
        cells.append(torch.tensordot(odds[0] - odds[1:], windows[:, 0], 1))
    return Attribution.without_reference(
        upsample(torch.stack(cells).relu(), size), targets, prepared.own_outputs(logits)
    )
