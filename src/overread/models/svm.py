"""An RBF support vector machine as a module, so that it is stored and explained like a network."""

from typing import Any

import torch
from torch import Tensor, nn

from overread.models.blueprint import Blueprint

PENALTY, GAMMA = 15.0, 0.001


class RbfSvm(nn.Module):
    """A class's score is the sum of its one-against-one margins: Σ_s α_cs·exp(-γ‖x - s‖²) + b_c."""

    support: Tensor
    alpha: Tensor
    intercept: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.register_buffer("support", torch.zeros(1, blueprint.image_size**2))
        self.register_buffer("alpha", torch.zeros(len(blueprint.classes), 1))
        self.register_buffer("intercept", torch.zeros(len(blueprint.classes)))

    def forward(self, inputs: Tensor) -> Tensor:
        x = inputs.flatten(1)
        distances = x.square().sum(1, keepdim=True) - 2 * x @ self.support.T + self.support.square().sum(1)
        return torch.exp(-GAMMA * distances) @ self.alpha.T + self.intercept

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        # Only the fit knows how many support vectors there are.
        self.support = self.support.new_empty(state_dict[f"{prefix}support"].shape)
        self.alpha = self.alpha.new_empty(state_dict[f"{prefix}alpha"].shape)
        super()._load_from_state_dict(state_dict, prefix, *args)
