"""Weights on disk: safetensors that carry their blueprint."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from overread.errors import InputError
from overread.models.blueprint import Blueprint
from overread.models.catalogue import build_model

WEIGHTS_FORMAT = "1"


def save_model(model: nn.Module, blueprint: Blueprint, path: Path, seen: Iterable[str] = ()) -> None:
    """`seen` names the films that shaped it, by the start of their digests."""
    state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    metadata = {
        "overread_format": WEIGHTS_FORMAT,
        "blueprint": blueprint.model_dump_json(),
        "seen": " ".join(sorted(seen)),
    }
    save_tensors(state, path, metadata)


def save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:  # such as a full disk
        raise OSError(f"{path} cannot be written: {error}") from error


def load_model(path: str | Path) -> tuple[nn.Module, Blueprint]:
    """A study's model in eval mode, and its blueprint: class names, image size and normalisation."""
    metadata = _metadata(path)
    if metadata.get("overread_format") != WEIGHTS_FORMAT:
        raise InputError(f"{path} was not written by a study, or was written by a newer overread.")
    blueprint = Blueprint.model_validate_json(metadata["blueprint"])
    model = build_model(blueprint, pretrained=False)
    model.load_state_dict(load_file(path))
    return model.eval(), blueprint


def is_study_weights(path: Path) -> bool:
    return path.suffix == ".safetensors" and "overread_format" in _metadata(path)


def films_seen(path: Path) -> frozenset[str]:
    return frozenset(_metadata(path).get("seen", "").split())


def _metadata(path: str | Path) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from error


def weights_digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()
