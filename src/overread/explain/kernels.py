"""DeepSHAP's hottest loop: the ReLU multiplier, times the gradient."""

import functools
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

Kernel = Callable[[Tensor, Tensor, Tensor], Tensor]
TINY = 1e-30  # makes 0/0 come out as 0, which is ReLU's gradient at 0


def relu_backward(gradient: Tensor, x: Tensor, r: Tensor) -> Tensor:
    """gradient · (x⁺ + r⁺) / (|x| + |r|), which is the rescale rule without its cancellation."""
    return r.clamp_min(0).add_(x.clamp_min(0)).div_(r.abs().add_(x.abs().add_(TINY))).mul_(gradient)


@functools.cache
def fused_relu_backward(device: torch.device, dtype: torch.dtype) -> Kernel:
    """The same in one pass over memory, or `relu_backward` itself where nothing can compile it."""
    compiled = torch.compile(relu_backward, dynamic=True, fullgraph=True)

    def kernel(gradient: Tensor, x: Tensor, r: Tensor) -> Tensor:
        # Every activation goes in as rows in memory order, so that one compiled kernel serves all.
        if r.ndim != 4 or len(r) < 2 or r[0].numel() < 2:
            return relu_backward(gradient, x, r)
        rows = [t.permute(0, 2, 3, 1).reshape(len(t), -1).detach() for t in (gradient, x, r)]
        return compiled(*rows).view(len(r), *r.shape[2:], r.shape[1]).permute(0, 3, 1, 2).data

    trial = [torch.ones(rows, 16, 32, 32, device=device, dtype=dtype) for rows in (3, 1, 3)]
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            kernel(*trial)
    except RuntimeError:
        return relu_backward
    return kernel
