"""The hyper-batch ensemble (Wenzel et al. 2020): members that share weights and differ in L2 strength."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from overread.devices import beside
from overread.models.blueprint import Blueprint
from overread.models.ensembles import log_mean_probability

MEMBERS = 3
LAYERS = 4  # one L2 strength λ for each
LOG_LOWEST = math.log(0.1)
LOG_HIGHEST = math.log(100)
NARROWEST = 0.01  # of a log range, whose entropy would otherwise diverge


class HyperLayer(nn.Module):
    """((x∘r)W)∘s + e(λ)∘((x∘r)Δ)∘s + b + e′(λ)∘δ, on activations [members, N, channels, ...]."""

    def __init__(self, inputs: int, outputs: int, convolution: bool) -> None:
        super().__init__()
        self.shared, self.delta = (
            nn.Conv2d(inputs, outputs, 3, bias=False)
            if convolution
            else nn.Linear(inputs, outputs, bias=False)
            for _ in range(2)
        )
        self.r = nn.Parameter(1 + 0.75 * torch.randn(MEMBERS, 1, inputs))
        self.s = nn.Parameter(1 + 0.75 * torch.randn(MEMBERS, 1, outputs))
        self.bias = nn.Parameter(torch.zeros(MEMBERS, 1, outputs))
        self.bias_delta = nn.Parameter(torch.zeros(MEMBERS, 1, outputs))
        self.e = nn.Linear(LAYERS, outputs, bias=False)
        self.e_bias = nn.Linear(LAYERS, outputs, bias=False)

    def forward(self, x: Tensor, scaled_log_strengths: Tensor) -> Tensor:
        def per_channel(values: Tensor) -> Tensor:
            return values[..., None, None] if x.ndim == 5 else values

        rows = (x * per_channel(self.r)).flatten(0, 1)
        shared, delta = (layer(rows).unflatten(0, x.shape[:2]) for layer in (self.shared, self.delta))
        bias = self.bias + self.e_bias(scaled_log_strengths) * self.bias_delta
        return (shared + per_channel(self.e(scaled_log_strengths)) * delta) * per_channel(
            self.s
        ) + per_channel(bias)

    def squared_norm(self, scaled_log_strengths: Tensor) -> Tensor:
        """‖W + Δ∘e(λ)‖² for each member and film, expanded so that no weight is built per film."""
        w = self.shared.weight.flatten(1)
        delta = self.delta.weight.flatten(1)
        e = self.e(scaled_log_strengths)
        return w.square().sum() + 2 * e @ (w * delta).sum(1) + e.square() @ delta.square().sum(1)


class HyperBatchEnsemble(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        width = blueprint.width
        side = ((blueprint.image_size - 2) // 2 - 2) // 2
        sizes = [
            (1, width // 2),
            (width // 2, width),
            (width * side**2, 2 * width),
            (2 * width, len(blueprint.classes)),
        ]
        self.layers = nn.ModuleList(
            HyperLayer(*size, convolution=index < 2) for index, size in enumerate(sizes)
        )
        # The bounds start inside their limits, so that they can move either way.
        self.log_lower = nn.Parameter(torch.full((MEMBERS, 1, LAYERS), LOG_LOWEST + 1))
        self.log_upper = nn.Parameter(torch.full((MEMBERS, 1, LAYERS), LOG_HIGHEST - 1))

    def forward(self, inputs: Tensor) -> Tensor:
        mean = (self.log_upper.exp() - self.log_lower.exp()) / (self.log_upper - self.log_lower)
        return log_mean_probability(self.member_logits(inputs, mean.log()))

    def member_logits(self, inputs: Tensor, log_strengths: Tensor) -> Tensor:
        scaled = _scaled(log_strengths)
        x = inputs.expand(MEMBERS, *inputs.shape)
        for layer in self.layers[:2]:
            x = F.max_pool2d(layer(x, scaled).flatten(0, 1), 2).relu().unflatten(0, x.shape[:2])
        return self.layers[3](self.layers[2](x.flatten(2), scaled).relu(), scaled)

    def draw_log_strengths(self, films: int) -> Tensor:
        """Log-uniform λ [members, films, layers], differentiable in the bounds."""
        draws = beside(torch.rand(MEMBERS, films, LAYERS), self.log_lower)
        return self.log_lower + (self.log_upper - self.log_lower) * draws

    def penalty(self, log_strengths: Tensor) -> Tensor:
        """Σ over layers of λ‖W + Δ∘e(λ)‖², averaged over members and films."""
        layers = [layer for layer in self.layers if isinstance(layer, HyperLayer)]
        norms = torch.stack([layer.squared_norm(_scaled(log_strengths)) for layer in layers], dim=-1)
        return (log_strengths.exp() * norms).sum(dim=-1).mean()

    def entropy(self) -> Tensor:
        """Of the log-uniform distributions of λ: ½(log a + log b) + log(log b - log a), summed."""
        return ((self.log_lower + self.log_upper) / 2 + (self.log_upper - self.log_lower).log()).sum()

    @torch.no_grad()
    def clamp_bounds(self) -> None:
        self.log_lower.clamp_(LOG_LOWEST, LOG_HIGHEST - NARROWEST)
        self.log_upper.clamp_(min=self.log_lower + NARROWEST).clamp_(max=LOG_HIGHEST)


def _scaled(log_strengths: Tensor) -> Tensor:
    return 2 * (log_strengths - LOG_LOWEST) / (LOG_HIGHEST - LOG_LOWEST) - 1
