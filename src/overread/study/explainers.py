"""The explainers under a study's settings, with its backgrounds and baseline."""

from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor, nn

from overread.data.splits import sample
from overread.explain.attribution import Attribution
from overread.explain.deep_shap import deep_shap
from overread.explain.grad_cam import grad_cam
from overread.explain.path_gradients import gradient_shap, integrated_gradients
from overread.explain.prepare import Prepared
from overread.explain.rollout import attention_rollout
from overread.explain.svm_shapley import exact_shapley
from overread.models.ensembles import Consensus
from overread.models.svm import SummedMargins
from overread.study.abilities import explained_part
from overread.study.context import Study
from overread.study.grid import Run
from overread.study.spec import Method

BASELINE_FILMS = 100
SIGNED = ("deep_shap", "gradient_shap", "integrated_gradients", "exact_shapley")


def reference_films(study: Study) -> pd.DataFrame:
    """Random training films. Backgrounds are the first of them, and the baseline is their median."""
    count = max(BASELINE_FILMS, study.spec.explain.backgrounds)
    films = study.films.train if len(study.films.train) else study.films.test  # an audit may have no other
    return sample(films, count, study.spec.data.seed, balanced=False)


def baseline_image(study: Study) -> Tensor:
    """Black would mute the lungs, and zero after normalising is an arbitrary grey."""
    return study.images(reference_films(study).iloc[:BASELINE_FILMS]).cpu().median(dim=0, keepdim=True).values


class Explainer:
    """One model under the study's settings. All runs get the same backgrounds, baseline and draws."""

    def __init__(self, study: Study, run: Run, model: nn.Module) -> None:
        self.settings, self.model = study.spec.explain, explained_part(model)
        self.background = run.blueprint.normalise(
            study.images(reference_films(study).iloc[: self.settings.backgrounds])
        )
        self.baseline = run.blueprint.normalise(baseline_image(study))
        self.prepared = Prepared(self.model, self.baseline)

    def __call__(self, method: Method, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        if isinstance(self.model, Consensus) and method not in SIGNED:
            maps = [_of_layers(method, member, inputs, targets) for member in self.model.members]
            return replace(maps[0], values=torch.stack([each.values for each in maps]).mean(dim=0))
        if method not in SIGNED:
            return _of_layers(method, self.prepared, inputs, targets)
        if method == "deep_shap":
            return deep_shap(self.prepared, inputs, self.background, targets)
        if method == "gradient_shap":
            return gradient_shap(
                self.prepared, inputs, self.background, targets, samples=self.settings.samples, seed=seed
            )
        if method == "integrated_gradients":
            return integrated_gradients(
                self.prepared, inputs, self.baseline, targets, steps=self.settings.steps
            )
        assert isinstance(self.model, SummedMargins)
        return exact_shapley(self.model, inputs, self.baseline, targets)


def _of_layers(method: Method, model: nn.Module, inputs: Tensor, targets: Tensor) -> Attribution:
    return grad_cam(model, inputs, targets) if method == "grad_cam" else attention_rollout(model, inputs)


def magnitude(values: Tensor) -> Tensor:
    """The map that is shown and scored: absolute values, summed over channels."""
    return values.abs().sum(dim=1) if values.ndim == 4 else values
