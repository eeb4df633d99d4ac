"""What each kind of model minimises."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from overread.devices import CPU, rows_of
from overread.models.ensembles import VotingEnsemble, log_mean_probability
from overread.models.hyper import HyperBatchEnsemble

ADP_ENTROPY = 2.0
ADP_DIVERSITY = 0.5
ADP_JITTER = 1e-6
BOUNDS_ENTROPY = 1e-3
SMOOTHING = 0.05
AGREEMENT = 0.1
AGREEMENT_BY = 0.25  # the last is the part of training that it grows over


def paired_loss(logits: Tensor, labels: Tensor, weight: Tensor | None, progress: float) -> Tensor:
    """CE + λ·(the gap between the log-odds of a film's two drawings)².

    Random edits alone only dilute a cue. The second term leaves nothing to gain from what remains of it.
    """
    first, second = logits.chunk(2)
    gaps = 2 * (first - second).var(dim=1)  # for two classes, the squared gap in log-odds
    fit = F.cross_entropy(logits, labels.repeat(2), weight, label_smoothing=SMOOTHING)
    return fit + AGREEMENT * min(1, progress / AGREEMENT_BY) * gaps.mean()


def multilabel_loss(logits: Tensor, labels: Tensor, weights: Tensor, smoothing: float = 0) -> Tensor:
    """Each finding's CE, weighted and summed, and averaged over films. All are [films, findings].

    A label that is NaN must have no weight.
    """
    targets = labels.nan_to_num() * (1 - smoothing) + smoothing / 2
    return F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / len(logits)


def paired_multilabel_loss(logits: Tensor, labels: Tensor, weights: Tensor, progress: float) -> Tensor:
    """`paired_loss` for each finding."""
    first, second = logits.chunk(2)
    gaps = (weights * (first - second).square()).sum(dim=1)
    fit = multilabel_loss(logits, labels.repeat(2, 1), weights.repeat(2, 1), SMOOTHING)
    return fit + AGREEMENT * min(1, progress / AGREEMENT_BY) * gaps.mean()


def member_cross_entropy(member_logits: Tensor, labels: Tensor, weight: Tensor | None) -> Tensor:
    return torch.stack([F.cross_entropy(logits, labels, weight) for logits in member_logits])


def log_diversity(member_logits: Tensor, labels: Tensor) -> Tensor:
    """logdet(G + 1e-6·I) per film; G is the Gram matrix of members' unit wrong-class probabilities."""
    # With as many members as classes, G is singular but for the jitter, which float32 would lose.
    where = CPU if member_logits.is_mps else member_logits.device  # which has no float64
    logits = member_logits.to(where).double().transpose(0, 1)
    is_true = torch.arange(logits.shape[-1], device=where) == labels.to(where)[:, None, None]
    wrong = F.normalize(logits.masked_fill(is_true, -torch.inf).softmax(dim=-1), dim=-1)
    gram = wrong @ wrong.mT + ADP_JITTER * torch.eye(len(member_logits), device=where)
    return torch.logdet(gram).to(member_logits)


def adp_loss(member_logits: Tensor, labels: Tensor, weight: Tensor | None) -> Tensor:
    """ΣCE - α·H(mean p) - β·logdet(G + 1e-6·I)."""
    log_mean = log_mean_probability(member_logits)
    entropy = -(log_mean.exp() * log_mean).sum(dim=1).mean()
    diversity = log_diversity(member_logits, labels).mean()
    return (
        member_cross_entropy(member_logits, labels, weight).sum()
        - ADP_ENTROPY * entropy
        - ADP_DIVERSITY * diversity
    )


class _PlainHardSigmoid(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return F.relu6(args[0] + 3) / 6 if func is F.hardsigmoid else func(*args, **(kwargs or {}))


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """torch has no second derivative of fused attention, nor of its hard sigmoid."""
    with sdpa_kernel(SDPBackend.MATH), _PlainHardSigmoid():
        yield


def wrong_reasons(logits: Tensor, inputs: Tensor, masks: Tensor) -> Tensor:
    """Σ((1 - M)∘∇ₓ Σₖ log pₖ)², averaged over films (Ross et al. 2017). Classes are on the last axis."""
    (gradient,) = torch.autograd.grad(logits.log_softmax(dim=-1).sum(), inputs, create_graph=True)
    return ((1 - masks) * gradient).square().sum() / len(inputs)


def voting_loss(
    model: VotingEnsemble, inputs: Tensor, labels: Tensor, owners: np.ndarray, weight: Tensor | None
) -> Tensor:
    """Each member's cross-entropy on the films that it owns."""
    loss = inputs.new_zeros((), requires_grad=True)
    for index, member in enumerate(model.members):
        own = np.flatnonzero(owners == index)
        if len(own) > 1:  # BatchNorm cannot train on one film
            loss = loss + F.cross_entropy(member(rows_of(inputs, own)), rows_of(labels, own), weight)
    return loss


def hyper_loss(
    model: HyperBatchEnsemble, inputs: Tensor, labels: Tensor, films: int, weight: Tensor | None
) -> Tensor:
    """Mean CE + λ‖W + Δ∘e‖² / N, at drawn strengths λ."""
    log_strengths = model.draw_log_strengths(len(inputs)).detach()
    fit = member_cross_entropy(model.member_logits(inputs, log_strengths), labels, weight).mean()
    return fit + model.penalty(log_strengths) / films


def bounds_loss(model: HyperBatchEnsemble, inputs: Tensor, labels: Tensor) -> Tensor:
    """The ensemble's CE on validation films, less 0.001 times the entropy of λ."""
    logits = log_mean_probability(model.member_logits(inputs, model.draw_log_strengths(len(inputs))))
    return F.cross_entropy(logits, labels) - BOUNDS_ENTROPY * model.entropy()
