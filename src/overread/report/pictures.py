"""Films and maps as images, with any lettering painted out and whatever lies outside the lungs blurred."""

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
HATCHING = np.add.outer(range(SIDE), range(SIDE)) % 6 == 0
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
        if not blurred:
            return ndimage.gaussian_filter(layer(name), SPECKLE)
        values = np.where(lettering, ndimage.gaussian_filter(layer(name), 2 * BLUR), layer(name))
        return ndimage.gaussian_filter(values, BLUR)

    film = layer("film")
    lungs, lettering = (
        layer(name) > 0.5 if blurred and name in cell else np.zeros(film.shape, bool)
        for name in ("lungs", "lettering")
    )
    if blurred:
        film = _painted_out(film, lettering)
        film = np.where(lungs & ~lettering, film, ndimage.gaussian_filter(film, BLUR))
        film = np.where(
            lungs & lettering & HATCHING, 0.7 * film, film
        )  # so that it is not read as an opacity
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
        region = layer("outline") > 0.5
        canvas[region & ~ndimage.binary_erosion(region) & ~lettering] = OUTLINE
    encoded = io.BytesIO()
    Image.fromarray(np.rint(canvas.clip(0, 1) * 255).astype(np.uint8)).save(
        encoded, "JPEG", quality=88, subsampling=0
    )
    return data_uri(encoded.getvalue(), "jpeg")


def _painted_out(film: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """The hidden pixels take the shade of those around them, and nothing of their own."""
    if not hidden.any():
        return film
    sums, weights = (ndimage.gaussian_filter(each * ~hidden, BLUR) for each in (film, np.ones_like(film)))
    return np.where(hidden, (sums + 1e-4 * film.mean()) / (weights + 1e-4), film)


def _stretched(values: np.ndarray) -> np.ndarray:
    return (values / (np.quantile(np.abs(values), 0.995) or np.abs(values).max() or 1)).clip(-1, 1)


def _blend(canvas: np.ndarray, colours: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return canvas + (colours[..., :3] - canvas) * opacity[..., None]
