"""Films and maps as images, with whatever lies outside the lungs blurred."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

SIDE = 224
BLUR = SIDE / 32  # leaves letters a tenth of the film high illegible
SPECKLE = 1.5  # single pixels would not show
OUTLINE = (0.35, 0.85, 1.0)
MAP_OPACITY = 0.75
FULL_SHARE = 0.4  # a region with this share gets the full colour


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def draw_cell(cell: dict[str, str], pictures: Mapping[str, np.ndarray], blurred: bool) -> str:
    def layer(name: str) -> np.ndarray:
        image = Image.fromarray(pictures[cell[name]].astype(np.float32))
        return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))

    def smooth(name: str) -> np.ndarray:
        # A map can trace burned-in text too. Blurred unevenly, it would seem to favour the lungs.
        return ndimage.gaussian_filter(layer(name), BLUR if blurred else SPECKLE)

    film = layer("film")
    if blurred:
        film = np.where("sharp" in cell and layer("sharp") > 0.5, film, ndimage.gaussian_filter(film, BLUR))
    canvas = np.repeat(film[..., None] / 255, 3, axis=2)
    if "map" in cell:
        heat = _stretched(smooth("map"))
        canvas = _blend(0.8 * canvas, colormaps["inferno"](0.15 + 0.85 * heat), MAP_OPACITY * np.sqrt(heat))
    if "difference" in cell:
        signed = _stretched(smooth("difference"))
        canvas = _blend(0.4 + 0.5 * canvas, colormaps["PuOr_r"](0.5 + 0.45 * signed), np.sqrt(np.abs(signed)))
    if "shares" in cell:
        shares = (layer("shares") / FULL_SHARE).clip(-1, 1)
        canvas = _blend(
            0.55 + 0.35 * canvas, colormaps["PuOr_r"](0.5 + 0.4 * shares), np.sqrt(np.abs(shares))
        )
    if "outline" in cell:
        lungs = layer("outline") > 0.5
        canvas[lungs & ~ndimage.binary_erosion(lungs)] = OUTLINE
    encoded = io.BytesIO()
    Image.fromarray(np.rint(canvas.clip(0, 1) * 255).astype(np.uint8)).save(
        encoded, "JPEG", quality=88, subsampling=0
    )
    return data_uri(encoded.getvalue(), "jpeg")


def _stretched(values: np.ndarray) -> np.ndarray:
    return (values / (np.quantile(np.abs(values), 0.995) or np.abs(values).max() or 1)).clip(-1, 1)


def _blend(canvas: np.ndarray, colours: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return canvas + (colours[..., :3] - canvas) * opacity[..., None]
