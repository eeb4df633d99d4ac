"""Heads' outputs by the hash of each input, as the probes of their findings make many of the same films."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

Model = TypeVar("Model", bound=Hashable)
Memory = dict[bytes, np.ndarray]


def remembered(
    memories: Mapping[Model, Memory], inputs: Tensor, run: Callable[[Tensor], Mapping[Model, Tensor]]
) -> dict[Model, Tensor]:
    """Each model's outputs. `run` is given only the inputs that are new to one of them."""
    if not inputs.is_cpu:  # a GPU reads them again sooner than it sends them back to be hashed
        return dict(run(inputs))
    arrays = inputs.contiguous().numpy()
    keys = [hashlib.sha1(each.data, usedforsecurity=False).digest() for each in arrays]
    new = [place for place, key in enumerate(keys) if any(key not in each for each in memories.values())]
    for model, outputs in run(inputs[new]).items() if new else ():
        memories[model].update(zip((keys[place] for place in new), outputs.numpy(), strict=True))
    return {
        model: torch.from_numpy(np.stack([each[key] for key in keys])) for model, each in memories.items()
    }
