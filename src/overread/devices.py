"""Where torch computes: the device, its precision, its input and its random state."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from overread.errors import InputError
from overread.streams import stream_seed


def choose_device(name: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, found in present.items() if found))
    if not present[name]:
        raise InputError(f"There is no {name} device here. Use --set device=auto.")
    return torch.device(name)


@contextmanager
def torch_stream(*name: str | int) -> Iterator[None]:
    """Point torch's global generator, which layers draw from, at a named stream for a while."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(stream_seed(*name))
        yield


def random_state(device: torch.device) -> dict[str, Tensor]:
    """Of the generators that `torch_stream` points, by kind of device."""
    return {"cpu": torch.get_rng_state()} | {
        kind: getattr(torch, kind).get_rng_state() for kind in ("cuda", "mps") if kind == device.type
    }


def set_random_state(states: dict[str, Tensor]) -> None:
    for kind, state in states.items():
        (torch if kind == "cpu" else getattr(torch, kind)).set_rng_state(state)


@contextmanager
def full_precision() -> Iterator[None]:
    """No autocast, and none of the TF32 that CUDA convolutions use by default."""
    with ExitStack() as modes:
        modes.enter_context(torch.autocast("cpu", enabled=False))
        if torch.cuda.is_available():
            modes.enter_context(torch.autocast("cuda", enabled=False))
            modes.enter_context(
                torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            )
        yield


def mixed_precision(device: torch.device) -> torch.autocast:
    """For training steps. bfloat16 has float32's range, so the loss needs no scaling."""
    wanted = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda" if wanted else "cpu", torch.bfloat16, enabled=wanted)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """The copy to a GPU does not wait for the work that is queued on it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def read_ahead(fetch: Callable[[np.ndarray], Tensor], batches: Sequence[np.ndarray]) -> Iterator[Tensor]:
    """Each batch, with the next one fetched in another thread meanwhile."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(fetch, batches[0])
        for rows in batches[1:]:
            ready, coming = coming, thread.submit(fetch, rows)
            yield ready.result()
        yield coming.result()
