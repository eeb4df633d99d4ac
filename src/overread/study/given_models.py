"""The user's own models as classifiers."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from overread.data.classes import class_key
from overread.errors import InputError
from overread.evidence.classifier import Classifier, Origin
from overread.explain.prepare import Prepared, unwrap
from overread.films.splitting import Films
from overread.models.blueprint import Blueprint
from overread.models.inference import frozen_copy
from overread.models.weights import weights_digest
from overread.progress import say
from overread.runfolder.jobs import fingerprint
from overread.study.fit.remedies import NO_REMEDY, REMEDIES
from overread.study.model_sources import GivenModel
from overread.study.spec import ModelSettings, Spec

TRIAL_FILMS = 16
SURE = 1e-7  # how near 0 or 1 a squashed output may come before it is turned back into a logit


class InClassOrder(nn.Module):
    """A model's outputs as logits for the data's classes. One column is the positive class's logit."""

    def __init__(self, model: nn.Module, columns: list[int], squash: str | None) -> None:
        super().__init__()
        self.model, self.columns, self.squash = model, columns, squash

    def extra_repr(self) -> str:
        return f"columns={self.columns}, squash={self.squash}"

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.model(inputs).reshape(len(inputs), -1)[:, self.columns]
        if self.squash == "sigmoid" or (self.squash == "softmax" and len(self.columns) == 1):
            outputs = outputs.logit(SURE)
        elif self.squash == "softmax":
            outputs = outputs.clamp_min(SURE**4).log()
        # Halved, so that the two differ by the logit.
        return torch.cat([-outputs, outputs], dim=1) / 2 if len(self.columns) == 1 else outputs


def adapted(given: Sequence[GivenModel], spec: Spec, classes: tuple[str, ...]) -> list[GivenModel]:
    """Each with a name of its own and a blueprint, and giving logits for the data's classes."""
    ready = []
    for place, each in enumerate(given, start=1):
        name = each.name if [other.name for other in given].count(each.name) == 1 else f"{each.name}-{place}"
        model = frozen_copy(unwrap(each.model)).float().cpu()
        blueprint = each.blueprint or _blueprint(model, spec, classes)
        if blueprint.image_size != spec.data.image_size:
            raise InputError(
                f"{name} takes {blueprint.image_size}-pixel films, not "
                f"{spec.data.image_size}. Audit it apart."
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                prepared = Prepared(model, blueprint.example())
        except RuntimeError as error:
            raise InputError(
                f"{name} cannot take inputs of shape {tuple(blueprint.example().shape)}: {error}"
            ) from error
        if prepared.squash:
            say(f"{name} ends in a {prepared.squash}, which is undone to give logits.")
        columns = _columns(
            name, model(blueprint.example()).numel(), blueprint, spec.model, classes, prepared.squash
        )
        model = InClassOrder(model, columns, prepared.squash).eval()
        ready.append(
            GivenModel(name, model, blueprint.model_copy(update={"classes": classes}), each.provenance)
        )
    return ready


def as_classifier(given: GivenModel, place: int, films: Films, device: torch.device) -> Classifier:
    """Weights and layers do not hold a module's code, so its outputs on a few films join its fingerprint."""
    model, blueprint, remedy = given.model, given.blueprint, REMEDIES.get(given.provenance.remedy, NO_REMEDY)
    assert blueprint
    with torch.no_grad():
        outputs = [model(blueprint.normalise(film[None])) for film in films.test[:TRIAL_FILMS].images()]
    mark = fingerprint([weights_digest(model), repr(model), blueprint, torch.cat(outputs).half().numpy()])
    origin = Origin(f"given-{mark}", "full", remedy.name, seed=place, order=place, films=films.train)
    return Classifier(
        given.name, mark, blueprint, device, partial(deepcopy, model), partial(deepcopy, model), origin
    )


def _blueprint(model: nn.Module, spec: Spec, classes: tuple[str, ...]) -> Blueprint:
    settings = spec.model
    first = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    channels = settings.channels or (first.weight.shape[1] if first else 3)
    if channels != 3 and not (settings.mean and settings.std):
        raise InputError(
            "A model that does not take three channels has no usual scaling. Give --mean and --std."
        )
    mean, std = settings.mean or IMAGENET_DEFAULT_MEAN, settings.std or IMAGENET_DEFAULT_STD
    if not {len(mean), len(std)} <= {1, channels}:
        raise InputError(
            f"--mean and --std need one value, or one for each of the model's {channels} channels."
        )
    return Blueprint(
        arch=settings.arch or type(model).__name__,
        # ImageFolder numbers classes by the alphabet. A finding keeps the order of its codes.
        classes=settings.classes or (classes if spec.data.finding else tuple(sorted(classes))),
        image_size=spec.data.image_size,
        mean=tuple(mean) * (channels // len(mean)),
        std=tuple(std) * (channels // len(std)),
    )


def _columns(
    name: str,
    outputs: int,
    blueprint: Blueprint,
    settings: ModelSettings,
    classes: tuple[str, ...],
    squash: str | None,
) -> list[int]:
    if len(classes) == 2 and (outputs == 1 or settings.output is not None):
        if (settings.output or 0) >= outputs:
            raise InputError(
                f"{name} has {outputs} outputs, counted from 0, so there is no output {settings.output}."
            )
        if settings.classes and class_key(settings.classes[-1], classes) != classes[1].casefold():
            raise InputError(
                f"One output is the logit of the positive class. Give --positive {settings.classes[-1]}."
            )
        say(f"Taking output {settings.output or 0} of {name} as {classes[1]}.")
        return [settings.output or 0]
    order = [class_key(each, classes) for each in blueprint.classes]
    if outputs != len(classes) or squash == "sigmoid":
        raise InputError(
            f"{name} has {outputs} outputs that are not one choice among {len(classes)} classes. Name the "
            "finding's output with --output N."
        )
    if sorted(order) != sorted(each.casefold() for each in classes):
        raise InputError(
            f"{name} has the classes {', '.join(blueprint.classes)}, and the data has "
            f"{', '.join(classes)}. Make them agree."
        )
    say(f"Taking the outputs of {name} as {', '.join(blueprint.classes)}.")
    return [order.index(each.casefold()) for each in classes]
