"""Where torch computes: the device, its precision, its input and its random state."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from overread.errors import InputError, OutOfMemoryError
from overread.progress import say
from overread.streams import stream_seed

Key = TypeVar("Key")
T = TypeVar("T")
CPU = torch.device("cpu")
SELF_TEST_TOLERANCE = 1e-3  # of the largest value


def choose_device(name: str = "auto") -> torch.device:
    """`auto` takes a GPU only if it passes the self-test."""
    if name == "auto":
        return torch.device(next(kind for kind in ("cuda", "mps", "cpu") if _is_sound(kind)))
    if not _is_present(name):
        raise InputError(f"There is no {name} device here. Use --set device=auto.")
    return torch.device(name)


def _is_present(kind: str) -> bool:
    return kind == "cpu" or getattr(torch, kind).is_available()


@functools.cache
def _is_sound(kind: str) -> bool:
    if kind == "cpu" or not _is_present(kind):
        return kind == "cpu"
    fault = self_test(torch.device(kind))
    if fault:
        say(f"The {kind} device is not used, as {fault}.")
    return not fault


def self_test(device: torch.device) -> str:
    """Why a small network's training step on the device cannot be trusted, or ""."""
    try:
        found = _training_step(device)
    except (
        RuntimeError,
        TypeError,
        AssertionError,
    ) as error:  # such as a card that the wheel has no code for
        return f"it failed a self-test ({str(error).splitlines()[0]})"
    for ours, theirs in zip(_training_step(CPU), found, strict=True):
        if not (ours - theirs).abs().max() <= SELF_TEST_TOLERANCE * ours.abs().max():
            return "its gradients differ from the CPU's"
    return ""


def _training_step(device: torch.device) -> list[Tensor]:
    """The outputs and gradients, through the layers and the memory layout that studies use."""
    with torch_stream("self-test"):
        layers = [nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.SiLU(), nn.MaxPool2d(3, 2, 1)]
        layers += [nn.Conv2d(8, 8, 3, groups=8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2)]
        network = nn.Sequential(*layers)
        inputs = torch.randn(4, 3, 16, 16)
    with torch.inference_mode(False), torch.enable_grad(), full_precision():
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        inputs = inputs.to(device, copy=True).requires_grad_()
        outputs = network(inputs)
        gradients = torch.autograd.grad(outputs.square().sum(), [inputs, *network.parameters()])
    return [each.detach().cpu() for each in (outputs, *gradients)]


@contextmanager
def torch_stream(*name: str | int, device: torch.device = CPU) -> Iterator[None]:
    """Points the CPU's and this device's generators, and no others, at a named stream for a while."""
    before = random_state(device)
    torch.default_generator.manual_seed(stream_seed(*name))
    for kind in before.keys() - {"cpu"}:
        getattr(torch, kind).manual_seed(stream_seed(*name))
    try:
        yield
    finally:
        set_random_state(before)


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
    """No autocast, and no TF32 or bfloat16 within products, whichever way the caller turned those on."""
    backends: Any = torch.backends
    switches = [
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.cudnn.rnn,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    ]
    with ExitStack() as modes:
        for kind in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(kind):
                modes.enter_context(torch.autocast(kind, enabled=False))
        for switch in switches:
            modes.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        # torch has an old and a new set of switches, and raises if it reads an old one that they contradict.
        matmul = "highest"
        convolution = True
        with suppress(RuntimeError):
            matmul = torch.get_float32_matmul_precision()
        with suppress(RuntimeError):
            convolution = backends.cudnn.allow_tf32
        modes.callback(torch.set_float32_matmul_precision, matmul)
        modes.callback(setattr, backends.cudnn, "allow_tf32", convolution)
        modes.callback(setattr, backends.cudnn, "deterministic", backends.cudnn.deterministic)

        torch.set_float32_matmul_precision("highest")
        backends.cudnn.allow_tf32 = False
        backends.cudnn.deterministic = True
        for switch in switches:
            switch.fp32_precision = "ieee"
        yield


def is_out_of_memory(error: Exception) -> bool:
    says_so = re.search("out of memory|can't allocate memory", str(error))
    return isinstance(error, MemoryError) or bool(says_so)


@contextmanager
def memory_named() -> Iterator[None]:
    """Turns a full device into a message that says what to do."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemoryError(
            "The device ran out of memory. Lower training.batch_size or data.image_size, stop whatever else "
            "uses it, or give --set device=cpu."
        ) from error


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A copy that does not wait for the work queued on a GPU, as `.to`, `new_tensor` and a CPU's index do."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.contiguous().pin_memory()
    return tensor.to(device, non_blocking=tensor.is_cpu and device.type != "mps")


def beside(values: ArrayLike, other: Tensor) -> Tensor:
    """`other.new_tensor(values)`, without its wait."""
    return to_device(torch.as_tensor(values, dtype=other.dtype), other.device)


def rows_of(tensor: Tensor, rows: np.ndarray | Tensor) -> Tensor:
    """`tensor[rows]` for positions on the host, without its wait."""
    return tensor[to_device(rows, tensor.device)]


def read_ahead(fetch: Callable[[Key], T], batches: Sequence[Key], device: torch.device) -> Iterator[T]:
    """Each batch. While a GPU works on one, another thread fetches the next.

    On a CPU the fetching would only compete with the work, and MPS aborts under two threads.
    """
    if device.type != "cuda" or len(batches) < 2:
        yield from map(fetch, batches)
        return
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(fetch, batches[0])
        for key in batches[1:]:
            ready = coming
            coming = thread.submit(fetch, key)
            yield ready.result()
        yield coming.result()
