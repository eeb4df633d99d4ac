"""Lung masks from the packaged U-Net."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from overread.arrays import chunks
from overread.devices import full_precision
from overread.errors import InputError
from overread.lungs.unet import UNet, packaged

WEIGHTS = Path(__file__).with_name("unet.safetensors")
INPUT_SIZE = 128
BATCH = 16
WIDTHS = (16, 32, 64, 96, 128)


@functools.cache
def _network() -> UNet:
    return packaged(lambda: UNet(WIDTHS), WEIGHTS)


def segment_lungs(images: Tensor | np.ndarray) -> Tensor:
    """Films [N, 1, H, W] in [0, 1], bone bright, to bool masks [N, H, W] on the CPU.

    A mask includes the lung behind the heart.
    """
    if images.ndim != 4 or images.shape[1] != 1:
        raise InputError(f"segment_lungs takes grey films [N, 1, H, W], not shape {tuple(images.shape)}.")
    masks = torch.empty(len(images), *images.shape[2:], dtype=torch.bool)
    for part in chunks(len(images), BATCH):
        masks[part] = _as_masks(_logits(_at_input_size(images[part])), images.shape[2:])
    return masks


def segment_each(films: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Masks for one batch of films [H, W], which may differ in size."""
    logits = _logits(torch.cat([_at_input_size(film[None, None]) for film in films]))
    return [_as_masks(each[None], film.shape)[0].numpy() for each, film in zip(logits, films, strict=True)]


def _at_input_size(images: Tensor | np.ndarray) -> Tensor:
    films = (images.detach().cpu() if isinstance(images, Tensor) else torch.tensor(images)).float()
    return F.interpolate(films, (INPUT_SIZE, INPUT_SIZE), mode="bilinear", antialias=True)


@full_precision()
def _logits(films: Tensor) -> Tensor:
    logits = _network()(films) + _network()(films.flip(-1)).flip(-1)
    return torch.stack([_two_solid_lungs(each) for each in logits[:, 0]])


def _as_masks(logits: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(logits[:, None], tuple(size), mode="bilinear")[:, 0] > 0


def lungs_in(pixels: np.ndarray) -> np.ndarray:
    """Lung masks for decoded films, uint8 [N, S, S]."""
    return segment_lungs(pixels[:, None] / np.float32(255)).numpy()


def _two_solid_lungs(logits: Tensor) -> Tensor:
    """Flips the logits of stray islands and of holes, which keeps the outline's sub-pixel position."""
    inside = (logits > 0).numpy()
    regions, _ = ndimage.label(inside)
    largest = 1 + np.argsort(np.bincount(regions.ravel())[1:])[-2:]
    lungs = ndimage.binary_fill_holes(np.isin(regions, largest))
    return torch.where(torch.from_numpy(lungs != inside), -logits, logits)
