"""Which methods can explain a run, found by trying each on its model."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from overread.errors import InputError
from overread.explain.deep_shap import deep_shap
from overread.explain.grad_cam import grad_cam
from overread.explain.prepare import Prepared
from overread.explain.rollout import attention_rollout
from overread.explain.rules import NoRuleError
from overread.models.ensembles import Ensemble
from overread.models.svm import RbfSvm
from overread.study.context import Study
from overread.study.grid import Candidate, Run
from overread.study.spec import Method


@dataclass(frozen=True)
class Abilities:
    methods: list[Method]
    deep_shap_lacks: str  # the operations without a rule, where GradientSHAP stands in


def explained_part(model: nn.Module) -> nn.Module:
    """An SVM predicts by votes, which have no gradient."""
    return model.margins if isinstance(model, RbfSvm) else model


def abilities_of(study: Study, run: Run) -> Abilities:
    run = run.parts[0]
    kind = run.name if study.given else run.blueprint.arch
    if kind not in study.abilities:
        study.abilities[kind] = _try_methods(study, run)
    return study.abilities[kind]


def methods_of(study: Study, run: Run) -> list[Method]:
    return abilities_of(study, run).methods


def has_grad_cam(study: Study, run: Run) -> bool:
    return "grad_cam" in methods_of(study, run)


def with_grad_cam(study: Study) -> list[Candidate]:
    return [each for each in study.candidates if has_grad_cam(study, each.repeats[0])]


def _try_methods(study: Study, run: Run) -> Abilities:
    example, model = run.blueprint.example(), study.initial(run)
    prepared = Prepared(explained_part(model), example)
    trials: dict[Method, Callable[[], object]] = {
        "grad_cam": lambda: grad_cam(prepared, example),
        "rollout": lambda: attention_rollout(prepared, example),
        "deep_shap": lambda: deep_shap(prepared, example, example.flip(-1)),
    }
    methods: list[Method] = []
    lacks = ""
    # Their layers would pass for one network's. A study's consensus is tried on a member instead.
    ensemble = any(isinstance(module, Ensemble) for module in model.modules())
    for method in [
        each for each in study.spec.explain.methods if not (ensemble and each in ("grad_cam", "rollout"))
    ]:
        if (method != "grad_cam" and study.explained.empty) or (
            method == "exact_shapley" and not isinstance(model, RbfSvm)
        ):
            continue
        try:
            if method in trials:
                trials[method]()
            methods.append(method)
        except NoRuleError as error:
            methods.append("gradient_shap")
            lacks = error.operation
        except InputError:  # no attention to roll out, or no one grid for Grad-CAM
            continue
    return Abilities(list(dict.fromkeys(methods)), lacks)
