"""The rates and the precision that suit a kind of network."""

from functools import cache

import timm
import torch
from torch import nn

from overread.models.backbones import SHORT, full_name
from overread.models.catalogue import FROM_SCRATCH, VOTE, has_stages
from overread.settings.spec import Spec, Table

# BatchNorm networks of plain convolutions, such as ResNets and DenseNets.
PLAIN: Table = {"learning_rate": 8e-5, "head_learning_rate": 3e-3, "stem_rate_factor": None}
# MobileNets and EfficientNets.
DEPTHWISE: Table = PLAIN | {"learning_rate": 1e-3}
# Transformers and ConvNeXts, which forget what they knew at a high rate.
WITHOUT_BATCH_NORM: Table = {"learning_rate": 1e-4, "head_learning_rate": 1e-3, "stem_rate_factor": 0.1}


def with_suited_rates(spec: Spec) -> Spec:
    """For a network that is not that of `train`'s preset. The user's own settings keep the last word."""
    arch = spec.arch[0]
    if "arch" not in spec.changes or not has_stages(arch):
        return spec
    return spec.model_copy(
        update={"training": spec.training | settings_for(arch) | spec.changes.get("training", {})}
    )


def gains_from_bfloat16(arch: str) -> bool:
    """On a CPU, where it halves a MobileNet's speed and raises the others'."""
    return arch in FROM_SCRATCH or settings_for(arch.removeprefix(VOTE)) is not DEPTHWISE


@cache
def settings_for(arch: str) -> Table:
    with torch.device("meta"):
        layers = list(timm.create_model(full_name(arch).removeprefix(SHORT)).modules())
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in layers):
        return WITHOUT_BATCH_NORM
    depthwise = (isinstance(each, nn.Conv2d) and each.groups == each.in_channels > 1 for each in layers)
    return DEPTHWISE if any(depthwise) else PLAIN
