"""Samples of each layer's activations, which twins compare by SVCCA."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from overread.streams import stream

SAMPLES = 4096


@contextmanager
def watching(model: nn.Module, films: int, wanted: bool) -> Iterator[dict[str, Tensor]]:
    """On exit, holds [samples, neurons] for each direct child with weights, from passes over `films`.

    Positions of a convolution or of tokens count as samples. Twins get the same positions.
    """
    batches: dict[str, list[Tensor]] = defaultdict(list)

    def note(name: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        # Channels go last. Swin has them there already, which its square grid gives away.
        channels_first = output.ndim == 4 and output.shape[2] == output.shape[3]
        rows = (output.movedim(1, -1) if channels_first else output).flatten(0, -2)
        if sum(map(len, batches[name])) < SAMPLES:
            count = max(len(output), SAMPLES * len(output) // films)
            chosen = stream("positions", len(batches[name])).permutation(len(rows))[:count]
            batches[name].append(rows[chosen].cpu())

    children = {
        name: child for name, child in model.named_children() if any(True for _ in child.parameters())
    }
    layers = children if isinstance(model, nn.Sequential) else {"output": model}
    samples: dict[str, Tensor] = {}
    with ExitStack() as hooks:
        for name in layers if wanted else ():
            hooks.enter_context(layers[name].register_forward_hook(partial(note, name)))
        yield samples
    samples.update({name: torch.cat(rows).half() for name, rows in batches.items()})
