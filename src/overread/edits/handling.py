"""What happens to grey films [N, 1, H, W] on their way to a model, and should change no call."""

import io

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from overread.devices import to_device
from overread.edits.framing import for_bicubic


def reencoded(films: Tensor, quality: ArrayLike, device: torch.device | None = None) -> Tensor:
    """Saved as JPEG, at one quality or at one for each, and put on `device` or else where they were.

    The codec runs on the CPU, so films that are on a GPU are waited for.
    """

    def round_trip(film: np.ndarray, quality: int) -> np.ndarray:
        file = io.BytesIO()
        Image.fromarray(film).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file))

    pixels = (films[:, 0] * 255).round().byte().cpu().numpy()
    saved = np.stack(list(map(round_trip, pixels, np.broadcast_to(quality, len(films)).tolist())))
    return to_device(saved, device or films.device)[:, None].to(films.dtype) / 255


def coarsened(films: Tensor, scale: float) -> Tensor:
    """Shrunk, and enlarged again."""
    small = F.interpolate(for_bicubic(films), scale_factor=scale, mode="bicubic", antialias=True)
    return F.interpolate(small, films.shape[2:], mode="bicubic").clamp(0, 1).to(films)


def with_contrast(films: Tensor, factor: float | Tensor) -> Tensor:
    mean = films.mean(dim=(1, 2, 3), keepdim=True)
    return (mean + (films - mean) * factor).clamp(0, 1)
