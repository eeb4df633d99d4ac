"""The single networks of "Agree to Disagree", which train from scratch."""

import math
from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock

from overread.models.blueprint import Blueprint


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def mlp(blueprint: Blueprint) -> nn.Module:
    return _named(
        flatten=nn.Flatten(),
        fc1=nn.Linear(blueprint.image_size**2, 412),
        act1=nn.Sequential(nn.ReLU(), nn.Dropout(blueprint.dropout)),
        fc2=nn.Linear(412, 512),
        act2=nn.Sequential(nn.ReLU(), nn.Dropout(blueprint.dropout)),
        fc3=nn.Linear(512, len(blueprint.classes)),
    )


def _pool(dropout: float) -> nn.Module:
    return nn.Sequential(nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(dropout), nn.Flatten())


def small_cnn(blueprint: Blueprint, convolution: nn.Module | None = None) -> nn.Module:
    return _named(
        conv1=convolution or nn.Conv2d(1, 32, 3),
        pool=_pool(blueprint.dropout),
        fc1=nn.Linear(32 * ((blueprint.image_size - 2) // 2) ** 2, len(blueprint.classes)),
    )


def cnn(blueprint: Blueprint) -> nn.Module:
    width = blueprint.width
    return _named(
        conv1=nn.Conv2d(1, width // 2, 3),
        act1=nn.ReLU(),
        conv2=nn.Conv2d(width // 2, width, 3),
        pool=_pool(blueprint.dropout),
        fc1=nn.Linear(width * ((blueprint.image_size - 4) // 2) ** 2, 2 * width),
        act2=nn.Sequential(nn.ReLU(), nn.Dropout(blueprint.dropout)),
        fc2=nn.Linear(2 * width, len(blueprint.classes)),
    )


class GaborConv(nn.Module):
    """3×3 filters exp(-(x'² + y'²) / 2σ²) · cos(ωx' + ψ), with x', y' rotated by θ."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        shape = (filters, 1, 1)
        self.omega = nn.Parameter(math.pi / 2 * math.sqrt(2) ** -torch.randint(5, shape))
        self.theta = nn.Parameter(math.pi / 8 * torch.randint(8, shape))
        self.sigma = nn.Parameter(math.pi / self.omega.detach())
        self.psi = nn.Parameter(math.pi * torch.rand(shape))

    def forward(self, images: Tensor) -> Tensor:
        x = torch.arange(-1, 2, dtype=images.dtype, device=images.device)[None]
        y = x.T
        along = x * self.theta.cos() + y * self.theta.sin()
        envelope = torch.exp(-(x**2 + y**2) / (2 * self.sigma**2))  # rotation keeps x² + y²
        # A mean over the window, as a sum's large activations make the next layer's training unstable.
        return F.conv2d(images, (envelope * torch.cos(self.omega * along + self.psi))[:, None] / 9)


def gabornet(blueprint: Blueprint) -> nn.Module:
    return small_cnn(blueprint, GaborConv(32))


def resnet(blueprint: Blueprint, blocks: int = 2) -> nn.Module:
    """ResNet-18 with one input channel, when `blocks` is 2 and the width is 64."""
    width = blueprint.width
    stem = [nn.Conv2d(1, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    layers: dict[str, nn.Module] = {"stem": nn.Sequential(*stem)}
    layers["layer1"] = nn.Sequential(*(BasicBlock(width, width) for _ in range(blocks)))
    for stage in (2, 3, 4):
        narrow = width
        width = 2 * width
        shortcut = nn.Sequential(nn.Conv2d(narrow, width, 1, 2, bias=False), nn.BatchNorm2d(width))
        rest = (BasicBlock(width, width) for _ in range(blocks - 1))
        layers[f"layer{stage}"] = nn.Sequential(BasicBlock(narrow, width, 2, shortcut), *rest)
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return _named(**layers, pool=pool, fc=nn.Linear(width, len(blueprint.classes)))
