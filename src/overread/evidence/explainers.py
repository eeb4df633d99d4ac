"""The table of explainers. Each holds its own settings, which come from [explain] by their names."""

from dataclasses import asdict, dataclass, fields, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from overread.classifier.config import InputConfig
from overread.errors import InputError
from overread.explain.attribution import Attribution
from overread.explain.deep_shap import deep_shap
from overread.explain.grad_cam import grad_cam
from overread.explain.occlusion import CELLS, occlusion
from overread.explain.path_gradients import gradient_shap, integrated_gradients
from overread.explain.prepare import Prepared
from overread.explain.rollout import attention_rollout
from overread.explain.rules import NoRuleError
from overread.explain.svm_shapley import exact_shapley
from overread.models.ensembles import Consensus, Ensemble
from overread.models.foreign import Foreign
from overread.models.svm import RbfSvm, SummedMargins
from overread.runtime import Runtime
from overread.settings.evidence import ExplainSettings

BASELINE_FILMS = 100
GRADIENT = 2.3
SHAP_PAIR = 1.5  # in forward passes
LARGEST_RESIDUAL = 0.05  # as a share of the change that a map should add up to
LIKELY_STEPS = 32  # of IG, for the estimate


def _if_complete(maps: Attribution) -> Attribution:
    """A map that does not add up becomes NaN, so nothing can show or score it."""
    missed = maps.residual.abs() > LARGEST_RESIDUAL * maps.change.abs()
    return replace(maps, values=maps.values.index_fill(0, missed.nonzero()[:, 0], torch.nan))


def median_film(references: Tensor) -> Tensor:
    """The baseline. Black would mute the lungs, and zero after normalising is an arbitrary grey."""
    return references[:BASELINE_FILMS].median(dim=0, keepdim=True).values


class Subject:
    """A network to explain, and the reference films [N, 1, S, S] that its inputs are compared with."""

    def __init__(
        self, network: nn.Module, config: InputConfig, references: Tensor, runtime: Runtime | None = None
    ) -> None:
        self.network = network.margins if isinstance(network, RbfSvm) else network  # votes have no gradient
        self.references = config.normalise(references)
        self.baseline = config.normalise(median_film(references))
        self.prepared = Prepared(self.network, self.baseline, runtime=runtime)


@dataclass(frozen=True)
class Explainer:
    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it whenever the maps would change
    needs_gradient: ClassVar[bool] = True
    signed: ClassVar[bool] = True  # whether the maps are shaped like the inputs, and add up to a change
    sampled: ClassVar[bool] = False  # whether another seed gives other maps

    def __call__(self, subject: Subject, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        raise NotImplementedError

    def why_not(self, subject: Subject) -> str:
        """Why it cannot explain this network, or ""."""
        return ""

    @property
    def passes(self) -> float:
        """Forward passes for one map."""
        return 1

    @property
    def fingerprint(self) -> object:
        return [self.name, self.version, asdict(self)]


class OfLayers(Explainer):
    """A method that reads one network's layers. A study's consensus gets the mean of its members' maps."""

    signed = False

    def of_one(self, network: nn.Module, inputs: Tensor, targets: Tensor | None) -> Attribution:
        raise NotImplementedError

    def __call__(self, subject: Subject, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        if not isinstance(subject.network, Consensus):
            return self.of_one(subject.prepared, inputs, targets)
        maps = [self.of_one(member, inputs, targets) for member in subject.network.members]
        return replace(maps[0], values=torch.stack([each.values for each in maps]).mean(dim=0))

    def why_not(self, subject: Subject) -> str:
        if any(isinstance(module, Ensemble) for module in subject.network.modules()):
            return "An ensemble has no one set of layers."
        if any(isinstance(module, Foreign) and module.batch for module in subject.network.modules()):
            return "It takes a fixed number of films at a time."
        try:
            self.of_one(subject.prepared, subject.baseline, None)
        except InputError as error:
            return str(error)
        return ""


class GradCam(OfLayers):
    name = "grad_cam"

    def of_one(self, network: nn.Module, inputs: Tensor, targets: Tensor | None) -> Attribution:
        return grad_cam(network, inputs, targets)


class Rollout(OfLayers):
    name = "rollout"

    def of_one(self, network: nn.Module, inputs: Tensor, targets: Tensor | None) -> Attribution:
        return attention_rollout(network, inputs)


@dataclass(frozen=True)
class DeepShap(Explainer):
    name = "deep_shap"
    backgrounds: int

    def __call__(self, subject: Subject, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        return _if_complete(
            deep_shap(subject.prepared, inputs, subject.references[: self.backgrounds], targets)
        )

    def why_not(self, subject: Subject) -> str:
        """The operation that has no rule."""
        try:
            deep_shap(subject.prepared, subject.baseline, subject.baseline.flip(-1))
        except NoRuleError as error:
            return error.operation
        except InputError as error:
            return str(error)
        return ""

    @property
    def passes(self) -> float:
        return 2 + SHAP_PAIR * self.backgrounds


@dataclass(frozen=True)
class GradientShap(Explainer):
    name = "gradient_shap"
    sampled = True
    backgrounds: int
    samples: int

    def __call__(self, subject: Subject, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        background = subject.references[: self.backgrounds]
        return gradient_shap(subject.prepared, inputs, background, targets, samples=self.samples, seed=seed)

    @property
    def passes(self) -> float:
        return 1 + GRADIENT * self.samples


@dataclass(frozen=True)
class IntegratedGradients(Explainer):
    name = "integrated_gradients"
    steps: int
    most_steps: int

    def __call__(self, subject: Subject, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        maps = integrated_gradients(
            subject.prepared,
            inputs,
            subject.baseline,
            targets,
            steps=self.steps,
            tolerance=0.99 * LARGEST_RESIDUAL,
            most_steps=self.most_steps,
        )
        return _if_complete(maps)

    @property
    def passes(self) -> float:
        return 1 + GRADIENT * max(self.steps, min(LIKELY_STEPS, self.most_steps))


class ExactShapley(Explainer):
    name = "exact_shapley"

    def __call__(self, subject: Subject, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        assert isinstance(subject.network, SummedMargins)
        return exact_shapley(subject.network, inputs, subject.baseline, targets)

    def why_not(self, subject: Subject) -> str:
        return "" if isinstance(subject.network, SummedMargins) else "It is for the SVM alone."


class Occlusion(Explainer):
    name = "occlusion"
    signed = False
    needs_gradient = False

    def __call__(self, subject: Subject, inputs: Tensor, targets: Tensor, seed: int = 0) -> Attribution:
        return occlusion(subject.prepared, inputs, subject.baseline, targets)

    @property
    def passes(self) -> float:
        return 1 + (CELLS + 1) ** 2


EXPLAINERS: dict[str, type[Explainer]] = {
    kind.name: kind
    for kind in (GradCam, Rollout, DeepShap, GradientShap, IntegratedGradients, ExactShapley, Occlusion)
}
NO_GRADIENT = "It gives no gradients."


def refusal_of(explain: Explainer, subject: Subject) -> str:
    return (
        NO_GRADIENT
        if explain.needs_gradient and not subject.prepared.has_gradient
        else explain.why_not(subject)
    )


def stand_in(name: str, refusal: str) -> str | None:
    """For a method that cannot run."""
    return "occlusion" if refusal == NO_GRADIENT else {"deep_shap": "gradient_shap"}.get(name)


def explainer_named(name: str, settings: ExplainSettings) -> Explainer:
    if name not in EXPLAINERS:
        raise InputError(
            f"Setting explain.methods: there is no {name!r}. Choose from {', '.join(EXPLAINERS)}."
        )
    own = [each.name for each in fields(EXPLAINERS[name]) if hasattr(settings, each.name)]
    return EXPLAINERS[name](**{setting: getattr(settings, setting) for setting in own})
