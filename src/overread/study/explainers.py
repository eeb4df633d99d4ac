"""Which methods explain a run, and with which backgrounds."""

import functools

import pandas as pd
from torch import Tensor, nn

from overread.data.splits import sample
from overread.errors import InputError
from overread.explain.attribution import Attribution
from overread.explain.deep_shap import deep_shap
from overread.explain.grad_cam import grad_cam
from overread.explain.path_gradients import gradient_shap, integrated_gradients
from overread.explain.prepare import Prepared
from overread.explain.rollout import attention_rollout
from overread.explain.rules import NoRuleError
from overread.explain.svm_shapley import exact_shapley
from overread.models.blueprint import Blueprint
from overread.models.catalogue import build_model, has_stages
from overread.models.svm import RbfSvm, SummedMargins
from overread.study.context import Study
from overread.study.evaluate import has_grad_cam
from overread.study.grid import Run
from overread.study.spec import Method

BASELINE_FILMS = 100
SIGNED = ("deep_shap", "gradient_shap", "integrated_gradients", "exact_shapley")


def methods_of(study: Study, run: Run) -> list[Method]:
    """The study's methods that apply. GradientSHAP stands in where DeepSHAP has no rule."""
    found: list[Method] = []
    for method in study.spec.explain.methods:
        if method == "grad_cam":
            found += [method] * has_grad_cam(study, run)
        elif study.explained.empty:
            continue
        elif method == "rollout":
            found += [method] * _has_attention(_plain(run))
        elif method == "exact_shapley":
            found += [method] * (run.blueprint.arch == "svm")
        else:
            found.append("gradient_shap" if method == "deep_shap" and missing_rule(run) else method)
    return list(dict.fromkeys(found))


def missing_rule(run: Run) -> str:
    """The operations that keep DeepSHAP from this run's model, or ""."""
    return _missing_rule(_plain(run))


def _explained_part(model: nn.Module) -> nn.Module:
    """An SVM predicts by votes, which have no gradient."""
    return model.margins if isinstance(model, RbfSvm) else model


def _plain(run: Run) -> Blueprint:
    return run.blueprint.model_copy(update={"dropout": 0})


@functools.cache
def _missing_rule(blueprint: Blueprint) -> str:
    example = blueprint.example()
    try:
        deep_shap(_explained_part(build_model(blueprint)), example, example.flip(-1))
    except NoRuleError as error:
        return error.operation
    return ""


@functools.cache
def _has_attention(blueprint: Blueprint) -> bool:
    if not has_stages(blueprint.arch):
        return False
    try:
        attention_rollout(build_model(blueprint), blueprint.example())
    except InputError:
        return False
    return True


def reference_films(study: Study) -> pd.DataFrame:
    """Random training films. Backgrounds are the first of them, and the baseline is their median."""
    count = max(BASELINE_FILMS, study.spec.explain.backgrounds)
    return sample(study.films.train, count, study.spec.data.seed, balanced=False)


def baseline_image(study: Study) -> Tensor:
    """Black would mute the lungs, and zero after normalising is an arbitrary grey."""
    return study.images(reference_films(study).iloc[:BASELINE_FILMS]).cpu().median(dim=0, keepdim=True).values


class Explainer:
    """One model under the study's settings. All runs get the same backgrounds, baseline and draws."""

    def __init__(self, study: Study, run: Run, model: nn.Module) -> None:
        self.settings, self.model = study.spec.explain, _explained_part(model)
        self.background = run.blueprint.normalise(
            study.images(reference_films(study).iloc[: self.settings.backgrounds])
        )
        self.baseline = run.blueprint.normalise(baseline_image(study))
        self.prepared = Prepared(self.model, self.baseline)

    def __call__(self, method: Method, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        if method == "grad_cam":
            return grad_cam(self.prepared, inputs, targets)
        if method == "rollout":
            return attention_rollout(self.prepared, inputs)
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


def magnitude(values: Tensor) -> Tensor:
    """The map that is shown and scored: absolute values, summed over channels."""
    return values.abs().sum(dim=1) if values.ndim == 4 else values
