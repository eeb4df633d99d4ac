"""The settings of one training run."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from overread.frozen import Cap, Frozen

DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class Augmentation(Frozen):
    flip: bool = True
    rotation: NonNegativeFloat = 10
    jitter: Annotated[float, Field(ge=0, lt=1)] = 0.1


class Recipe(Augmentation):
    films: Cap = "all"
    epochs: PositiveInt = 30
    steps: PositiveInt | None = None  # in all, of class-balanced films, shared evenly between the epochs
    patience: NonNegativeInt = 0  # 0 never stops early
    views: PositiveInt | Literal["fresh"] = "fresh"
    batch_size: Annotated[int, Field(ge=2)] = 32
    optimiser: Literal["adam", "adamw", "adadelta"] = "adam"
    schedule: Literal["cosine", "step", "constant", "one-cycle"] = "cosine"
    learning_rate: PositiveFloat = 1e-5
    head_learning_rate: PositiveFloat = 1e-3
    # The stem's rate as a part of the last stage's. The stages between them go up in even ratios.
    stem_rate_factor: Annotated[float, Field(gt=0, le=1)] | None = None
    weight_decay: NonNegativeFloat = 1e-4
    dropout: DropoutRate = 0.5
    class_weighting: bool = False
    width: Annotated[int, Field(ge=4)] = 64
    svcca: bool = False
    bfloat16: bool | None = None  # whether a CPU that has it trains in it. Unless given, where that is faster

    @property
    def fingerprint(self) -> dict[str, object]:
        """A job is given the films themselves, in place of their cap. Float32 goes unsaid."""
        return self.model_dump(
            exclude={"films"} if self.bfloat16 else {"films", "bfloat16"}, exclude_none=True
        )

    def steps_in(self, epoch: int) -> int:
        assert self.steps
        return max(1, self.steps * (epoch + 1) // self.epochs - self.steps * epoch // self.epochs)

    def view_in(self, epoch: int) -> int:
        return epoch if self.views == "fresh" else epoch % self.views

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(flip=self.flip, rotation=self.rotation, jitter=self.jitter)
