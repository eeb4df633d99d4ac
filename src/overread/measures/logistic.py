"""Many L2 logistic regressions on one Gram matrix, solved together by Newton's method."""

import torch
import torch.nn.functional as F
from torch import Tensor

from overread.arrays import chunks

MATRIX_VALUES = 2**23  # for the linear systems that are solved at once
STEPS, HALVINGS, CONVERGED = 100, 30, 1e-4


def fitted_scores(gram: Tensor, labels: Tensor, trains: Tensor) -> Tensor:
    """Scores [problems, n] for all samples, from fits with C = 1 and a free intercept.

    Each problem has its own 0/1 `labels` and `trains` mask [problems, n]. The weights are
    w = Σ αᵢxᵢ, so the cost depends on the samples and not on the pixels.
    """
    parts = chunks(len(labels), max(1, MATRIX_VALUES // gram.numel()))
    return torch.cat([_fit(gram, labels[part].double(), trains[part].double()) for part in parts])


def _fit(gram: Tensor, labels: Tensor, trains: Tensor) -> Tensor:
    problems, n = labels.shape

    def evaluate(solution: Tensor) -> tuple[Tensor, Tensor]:
        kernel_part = solution[:, :n] @ gram
        scores = kernel_part + solution[:, n:]
        loss = F.binary_cross_entropy_with_logits(scores, labels, trains, reduction="none")
        return scores, (loss + solution[:, :n] * kernel_part / 2).sum(dim=1)

    solution = gram.new_zeros(problems, n + 1)  # α, then the intercept
    scores, objective = evaluate(solution)
    system = gram.new_zeros(problems, n + 1, n + 1)
    system[:, n, :n] = 1  # a free intercept means Σα = 0
    for _ in range(STEPS):
        probability = scores.sigmoid()
        curvature = trains * probability * (1 - probability)
        system[:, :n, :n] = curvature[:, :, None] * gram + torch.eye(n)
        system[:, :n, n] = curvature
        wanted = F.pad(trains * (labels - probability) + curvature * scores, (0, 1))
        step, before = torch.linalg.solve(system, wanted) - solution, scores
        for _ in range(HALVINGS):
            scores, reached = evaluate(solution + step)
            worse = reached > objective + 1e-10
            if not worse.any():
                break
            step[worse] /= 2
        solution, objective = solution + step, reached
        if (scores - before).abs().max() < CONVERGED:
            break
    return scores
