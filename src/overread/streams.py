"""Named random streams, so that each source of chance can vary alone."""

import hashlib

import numpy as np


def stream_seed(*name: str | int) -> int:
    """A seed that depends on `name` alone, such as ("order", 2, epoch)."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, name)).encode()).digest()[:7])


def stream(*name: str | int) -> np.random.Generator:
    return np.random.default_rng(stream_seed(*name))
