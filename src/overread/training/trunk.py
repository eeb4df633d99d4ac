"""The frozen links of a chain, which every run above them shares."""

from collections import OrderedDict
from collections.abc import Collection

import torch
from torch import Tensor, nn

from overread.models.inference import inference_copy


class Trunk:
    """Each link is sped up alone, so the features at a cut do not depend on which others are asked for."""

    @torch.no_grad()
    def __init__(self, chain: nn.Sequential, links: int, example: Tensor) -> None:
        self.links: list[nn.Module] = []
        self.examples = [example]  # what each cut hands on
        for link in list(chain)[:links]:
            fast, features = inference_copy(link, self.examples[-1])
            self.links.append(fast)
            self.examples.append(features)

    @torch.no_grad()
    def features(self, inputs: Tensor, cuts: Collection[int]) -> dict[int, Tensor]:
        """What leaves the first `cut` links, for each cut, from one pass."""
        found = {0: inputs} if 0 in cuts else {}
        for cut, link in enumerate(self.links[: max(cuts)], start=1):
            inputs = link(inputs.clone() if cut - 1 in found else inputs)
            if cut in cuts:
                found[cut] = inputs
        return found

    def under(self, tail: nn.Module, cut: int) -> nn.Sequential:
        """The whole function, for training that needs gradients at the image. Only `tail` trains."""
        return nn.Sequential(OrderedDict([("trunk", _Fixed(self.links[:cut])), *tail.named_children()]))


class _Fixed(nn.Module):
    def __init__(self, links: list[nn.Module]) -> None:
        super().__init__()
        self.links = links  # a plain list, which train() and parameters() do not look into

    def forward(self, inputs: Tensor) -> Tensor:
        for link in self.links:
            inputs = link(inputs)
        return inputs
