"""A second device that computes on the CPU but, like a GPU, refuses NumPy and the CPU's tensors.

torch allows one such device to a process, for good. So `python stand_in_device.py ARGUMENTS` is the
overread command with every model on it.

Fake and meta tensors hold no values, and an audit decides what to do next by the values that it finds.
This one counts what would cost a GPU time, by job, and writes the counts to the file that TRAFFIC names.
"""

import atexit
import json
import os
from collections import Counter, defaultdict
from pathlib import Path

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
_setup_privateuseone_for_python_backend("standin")
DEVICE = torch.device("standin:0")
CPU = torch.device("cpu")
# These give the host a value, or a shape that depends on values.
READS = (aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten.bincount, aten._unique2)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Traffic:
    """A wait is a call that CUDA would block on, made while work is queued. A second one is free."""

    def __init__(self):
        self.by_job = defaultdict(Counter)
        self.job = "none"
        self.queued = False

    def count(self, name, amount=1):
        self.by_job[self.job][name] += amount

    def wait(self):
        self.count("waits", self.queued)
        self.queued = False

    def copy(self, source, to_device, non_blocking):
        if isinstance(source, OnDevice) == to_device:
            self.queued |= to_device
            return
        if source.ndim >= 3 and source.shape[-1] == source.shape[-2] >= FILM_SIDE:
            kind = "floats" if source.is_floating_point() else "bytes"
            self.count(f"pictures {'sent' if to_device else 'fetched'} as {kind}", len(source))
        if not (to_device and non_blocking):
            self.wait()

    def note(self, func, args, kwargs):
        if func is aten.copy_.default:
            self.copy(args[1], isinstance(args[0], OnDevice), args[2:] == (True,))
        elif kwargs.get("device") == CPU:
            self.copy(args[0], False, False)
        elif func.overloadpacket in READS:
            self.wait()
        elif not func.is_view:
            indices = (
                [each for each in args[1] if each is not None] if func.overloadpacket in INDEXING else []
            )
            if any(each.is_cpu or each.dtype == torch.bool for each in indices):
                self.wait()
            self.queued = True
        # A batch is a pass through a network's first layer, forward or back.
        if func.overloadpacket in (aten.convolution, aten.convolution_overrideable):
            self.count("batches", args[0].shape[1] <= 3)
        if func.overloadpacket in (aten.convolution_backward, aten.convolution_backward_overrideable):
            self.count("backward batches", args[1].shape[1] <= 3)


FILM_SIDE = 64
traffic = Traffic()


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    def tolist(self):
        traffic.wait()
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        require_one_device(func, args, kwargs)
        traffic.note(func, args, kwargs)
        held_args, held_kwargs = tree_map_only(cls, lambda each: each.held, (args, kwargs))
        result = func(*held_args, **tree_map_only(torch.device, lambda _: CPU, held_kwargs))
        if func is aten.copy_.default:
            return args[0]
        if kwargs.get("device") == CPU:
            return result
        if func._schema.is_mutable and result is None:
            return None
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, cls, result))


def require_one_device(func, args, kwargs):
    """CUDA's exceptions: copies, scalars that are only read, and the indices of a tensor on the device."""
    if func is aten.copy_.default:
        return
    if func.overloadpacket in INDEXING:
        args = (args[0], *args[2:]) if isinstance(args[0], OnDevice) else args
    written = args[0] if func._schema.is_mutable else None
    for each in tree_leaves((args, kwargs)):
        if (
            isinstance(each, torch.Tensor)
            and not isinstance(each, OnDevice)
            and (each.ndim or each is written)
        ):
            raise RuntimeError(f"{func} was given tensors on two devices.")


def allocating(func):
    return lambda *args, **kwargs: OnDevice(func(*args, **kwargs | {"device": CPU}))


def copy_from(source, target, non_blocking=False):
    traffic.copy(source, isinstance(target, OnDevice), non_blocking)
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


library = torch.library.Library("aten", "IMPL")
library.impl("empty.memory_format", allocating(aten.empty.memory_format), "PrivateUse1")
library.impl("empty_strided", allocating(aten.empty_strided.default), "PrivateUse1")
library.impl("_copy_from", copy_from, "PrivateUse1")
for factory in (
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
    aten.eye.default,
    aten.linspace.default,
):
    library.impl(factory, allocating(factory), "PrivateUse1")
torch.__future__.set_swap_module_params_on_conversion(True)  # assigning .data would leave `held` behind


def counted_as(name, function):
    def counted(*arguments, **options):
        before = traffic.job
        traffic.job = name(*arguments)
        try:
            return function(*arguments, **options)
        finally:
            traffic.job = before

    return counted


if __name__ == "__main__":
    import overread.devices

    assert overread.devices.self_test(DEVICE) == ""
    overread.devices.choose_device = lambda name="auto": DEVICE

    from overread.runfolder import jobs
    from overread.training.trainer import Trainer

    jobs.run_call = counted_as(lambda tasks: tasks[0].job.name, jobs.run_call)
    Trainer.run_epoch = counted_as(
        lambda _, training, *rest: "paired epoch" if training.paired else "epoch", Trainer.run_epoch
    )
    Trainer._validate = counted_as(lambda *_: "validation", Trainer._validate)
    atexit.register(lambda: Path(os.environ["TRAFFIC"]).write_text(json.dumps(traffic.by_job)))

    import overread.__main__
