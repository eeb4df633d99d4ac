"""Everything needed to build a model again, short of its weights."""

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from overread.devices import beside


def normalised(films: Tensor, mean: tuple[float, ...], std: tuple[float, ...]) -> Tensor:
    return (films - beside(mean, films).view(-1, 1, 1)) / beside(std, films).view(-1, 1, 1)


class Blueprint(BaseModel):
    model_config = ConfigDict(frozen=True)

    arch: str
    classes: tuple[str, ...]
    image_size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    dropout: float = 0.0
    width: int = 64
    multilabel: bool = False  # whether each class is a finding, with a sigmoid of its own

    @property
    def fingerprint(self) -> dict[str, object]:
        """One choice among classes is left unsaid, so that the jobs of earlier releases still serve."""
        return self.model_dump(exclude=set() if self.multilabel else {"multilabel"})

    def normalise(self, films: Tensor) -> Tensor:
        """Grey films [N, 1, H, W] in [0, 1] to the model's inputs, one channel per mean."""
        return normalised(films, self.mean, self.std)

    def example(self) -> Tensor:
        """One input with some texture, for passes that only survey or time a model."""
        size = (1, 1, self.image_size, self.image_size)
        return self.normalise(torch.rand(size, generator=torch.Generator().manual_seed(0)))
