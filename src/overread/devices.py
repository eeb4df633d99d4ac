"""Where torch computes, and with which random state."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from overread.errors import InputError
from overread.streams import stream_seed


def choose_device(name: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, found in present.items() if found))
    if not present[name]:
        raise InputError(f"There is no {name} device here. Use --device auto.")
    return torch.device(name)


@contextmanager
def torch_stream(*name: str | int) -> Iterator[None]:
    """Point torch's global generator, which layers draw from, at a named stream for a while."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(stream_seed(*name))
        yield
