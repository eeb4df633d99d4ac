"""Weights on disk: safetensors that carry their blueprint."""

import hashlib
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from overread.errors import InputError
from overread.models.blueprint import Blueprint
from overread.models.catalogue import build_model

WEIGHTS_FORMAT = "1"


def save_model(model: nn.Module, blueprint: Blueprint, path: Path) -> None:
    state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    save_file(state, path, {"overread_format": WEIGHTS_FORMAT, "blueprint": blueprint.model_dump_json()})


def load_model(path: str | Path) -> tuple[nn.Module, Blueprint]:
    """A study's model in eval mode, and its blueprint: class names, image size and normalisation."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from error
    if metadata.get("overread_format") != WEIGHTS_FORMAT:
        raise InputError(f"{path} was not written by a study, or was written by a newer overread.")
    blueprint = Blueprint.model_validate_json(metadata["blueprint"])
    model = build_model(blueprint, pretrained=False)
    model.load_state_dict(load_file(path))
    return model.eval(), blueprint


def weights_digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()
