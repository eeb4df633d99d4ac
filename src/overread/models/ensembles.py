"""Ensembles, which predict with the mean of their members."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn


def log_mean_probability(member_logits: Tensor) -> Tensor:
    """Logits [members, N, classes] to logits whose softmax is the members' mean probability."""
    return member_logits.log_softmax(dim=-1).logsumexp(dim=0) - math.log(len(member_logits))


class Ensemble(nn.Module):
    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def member_logits(self, inputs: Tensor) -> Tensor:
        return torch.stack([member(inputs) for member in self.members])

    def forward(self, inputs: Tensor) -> Tensor:
        return log_mean_probability(self.member_logits(inputs))


class AdpEnsemble(Ensemble):
    """Members train together, rewarded for disagreeing about the wrong classes (Pang et al. 2019)."""


class VotingEnsemble(Ensemble):
    """Each member trains on its own share of the films."""


class Consensus(Ensemble):
    """Twins that trained apart. Their logits are averaged, so its signed maps are the mean of theirs."""

    def forward(self, inputs: Tensor) -> Tensor:
        return self.member_logits(inputs).mean(dim=0)
