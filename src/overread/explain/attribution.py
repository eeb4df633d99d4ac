"""The one result type of every explainer."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Attribution:
    """Maps for a batch, on the CPU.

    values: [N, H, W] in [0, 1] for Grad-CAM and rollout; signed and shaped like the inputs otherwise.
    target: [N], the class that each map explains.
    logits: [N, outputs], as the model gives them.
    change: [N], f(x) - mean f(reference), which a complete attribution sums to. NaN without a reference.
    """

    values: Tensor
    target: Tensor
    logits: Tensor
    change: Tensor

    @classmethod
    def without_reference(cls, values: Tensor, target: Tensor, logits: Tensor) -> "Attribution":
        return cls(values, target, logits, torch.full((len(values),), torch.nan))

    @property
    def residual(self) -> Tensor:
        """The completeness residual [N]: the sum of an image's values less `change`."""
        sums = torch.stack([image.sum(dtype=torch.float64) for image in self.values])
        return (sums - self.change).to(self.values.dtype)

    @property
    def empty(self) -> Tensor:
        """[N], true where a map is zero everywhere and so points nowhere."""
        return ~self.values.flatten(1).any(dim=1)
