"""The table of the kinds of file that a user's model may come in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from overread.errors import InputError
from overread.models.blueprint import Blueprint
from overread.models.checkpoints import load_checkpoint
from overread.models.weights import Provenance, is_study_weights, load_model, provenance_of
from overread.study.spec import Spec


@dataclass(frozen=True)
class GivenModel:
    name: str
    model: nn.Module
    blueprint: Blueprint | None = None  # if the model says how it is fed
    provenance: Provenance = field(default_factory=Provenance)


@dataclass(frozen=True)
class ModelSource:
    recognises: Callable[[Path], bool]
    load: Callable[[Path, Spec], GivenModel]


def _study_weights(path: Path, spec: Spec) -> GivenModel:
    return GivenModel(path.stem, *load_model(path), provenance_of(path))


def _checkpoint(path: Path, spec: Spec) -> GivenModel:
    if spec.model.arch is None:
        raise InputError(f"{path} does not say what network it is. Give --arch, such as --arch resnet50.")
    return GivenModel(path.stem, load_checkpoint(path, spec.model.arch, spec.data.image_size))


SOURCES = [  # the first that recognises a file loads it
    ModelSource(is_study_weights, _study_weights),
    ModelSource(lambda path: True, _checkpoint),
]


def load_given(path: Path, spec: Spec) -> GivenModel:
    return next(each for each in SOURCES if each.recognises(path)).load(path, spec)
