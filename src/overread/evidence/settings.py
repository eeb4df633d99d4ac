"""How much evidence is gathered."""

from typing import Annotated, Literal

from pydantic import NonNegativeInt, PositiveInt

from overread.settings import Distinct, Settings


class ProbeSettings(Settings):
    pairs: NonNegativeInt | Literal["all"] = "all"
    stop_early: bool = True
    region: Literal["auto", "lungs", "thorax"] = "auto"
    detail_pairs: NonNegativeInt = 100  # the first of them, which the regions are tried on


class ExplainSettings(Settings):
    methods: Annotated[list[str], Distinct] = ["grad_cam", "rollout", "deep_shap", "integrated_gradients"]  # noqa: RUF012
    films_per_class: NonNegativeInt = 100
    backgrounds: PositiveInt = 100
    samples: PositiveInt = 50
    steps: PositiveInt = 50
    quality_films: NonNegativeInt = 10
    quality_draws: PositiveInt = 10
    quality_twins: PositiveInt = 1
    explanation_accuracy: bool = False
    twin_films: PositiveInt = 120
    permutations: PositiveInt = 19
