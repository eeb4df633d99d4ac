"""The device that a command computes on, with the batch size and the precision that suit it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from overread.devices import CPU, choose_device, is_out_of_memory

T = TypeVar("T")
# Eight 224-pixel colour images' worth, which keeps a processor's activations near its cache.
VALUES_ON_CPU = 8 * 3 * 224 * 224
# For each value of an input. DeepSHAP on a ResNet-50, the hungriest pass, holds under half of this.
BYTES_PER_VALUE = 2000
MOST_FILMS = 256


@dataclass(eq=False)
class Runtime:
    """A command makes one and passes it down, so a batch that had to be halved stays so."""

    device: torch.device = CPU

    @classmethod
    def named(cls, device: str) -> "Runtime":
        return cls(choose_device(device))

    @property
    def fingerprint(self) -> str:
        """Training on another kind of device gives other weights."""
        return self.device.type

    @cached_property
    def values_per_batch(self) -> int:
        """Decided at first use, which on a cluster is on the worker that has the card."""
        if self.device.type != "cuda":
            # On one thread, torch keeps 1×1 convolutions of under 16 films from oneDNN, at half the speed.
            return VALUES_ON_CPU * (2 if torch.get_num_threads() == 1 else 1)
        free, _ = torch.cuda.mem_get_info(self.device)
        reusable = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return (free + reusable) // BYTES_PER_VALUE

    def batch_size(self, inputs: Tensor) -> int:
        """For a pass without training, over inputs shaped like these."""
        return max(1, min(MOST_FILMS, self.values_per_batch // inputs.shape[1:].numel()))

    def in_batches(
        self, work: Callable[[slice], T], count: int, like: Tensor, size: int | None = None
    ) -> Iterator[T]:
        """`work` on each batch of `count` inputs shaped `like` these, of `size` if that is given.

        A batch that does not fit is halved and tried again, so `work` must change nothing until it is done.
        """
        size = size or self.batch_size(like)
        start = 0
        while start < count:
            size = min(size, count - start)
            try:
                found = work(slice(start, start + size))
            except (RuntimeError, MemoryError) as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                size //= 2
                self.values_per_batch = min(self.values_per_batch, size * like.shape[1:].numel())
            else:
                yield found
                start += size

    def training_precision(self, bfloat16_on_cpu: bool) -> torch.autocast:
        """bfloat16 where the device has it. Its range is float32's, so the loss needs no scaling."""
        if self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.autocast("cuda", torch.bfloat16)
        has_it = self.device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.autocast("cpu", torch.bfloat16, enabled=bfloat16_on_cpu and has_it)


ON_CPU = Runtime()
