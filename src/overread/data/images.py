"""One image file to one grey array."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from overread.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
MAX_PIXELS = 80_000_000
TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels; scale it down"
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
# Pillow keeps only the high byte of 16-bit colour. Unpacking it these ways brings out the low byte.
LOW_BYTES = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L", "LA;16B": "RGBA"}
BITS_PER_SAMPLE = 258


class UnreadableError(InputError):
    def __init__(self, path: str | Path, cause: str) -> None:
        super().__init__(f"{path} cannot be read: {cause}.")
        self.cause = cause


def read_image(path: str | Path) -> np.ndarray:
    """A film as float32 [H, W] in [0, 1], turned upright by its EXIF orientation.

    8-bit values are divided by 255. Deeper ones are scaled so that those the file holds span [0, 1].
    """
    try:
        with Image.open(path, formats=FORMATS) as image:
            return _grey(image, path)
    except UnreadableError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UnreadableError(path, TOO_LARGE) from None
    except UnidentifiedImageError:
        raise UnreadableError(path, "it is empty, damaged or not an image") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UnreadableError(path, getattr(error, "strerror", None) or str(error)) from error


def resize(film: np.ndarray, height: int, width: int) -> np.ndarray:
    """Stretch with an antialiased bilinear filter."""
    return np.asarray(
        Image.fromarray(film.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR)
    )


def to_stored(film: np.ndarray, size: int) -> np.ndarray:
    """A film as a study holds it: square, in 8 bits."""
    return np.rint(resize(film, size, size) * 255).astype(np.uint8)


def _grey(image: ImageFile.ImageFile, path: str | Path) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(path, TOO_LARGE)
    if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
        raise UnreadableError(path, "it has several pages; save the film alone")
    if image.format == "PNG" and image.tile[0].args in LOW_BYTES:
        return span_unit_range(_deep_colour(image, path))
    if image.mode.startswith(("I", "F")):
        values = np.asarray(ImageOps.exif_transpose(image), dtype=np.float32)
        if not np.isfinite(values).all():
            raise UnreadableError(path, "it holds values that are not finite")
        return span_unit_range(values)
    if np.max(getattr(image, "tag_v2", {}).get(BITS_PER_SAMPLE, 8)) > 8:
        raise UnreadableError(path, "it is a 16-bit colour TIFF; save it as grey")
    return np.asarray(ImageOps.exif_transpose(image).convert("L"), dtype=np.float32) / 255


def _deep_colour(image: ImageFile.ImageFile, path: str | Path) -> np.ndarray:
    packing = str(image.tile[0].args)
    with Image.open(path) as again:
        again.tile = [again.tile[0]._replace(args=LOW_BYTES[packing])]
        high, low = (np.asarray(ImageOps.exif_transpose(each), dtype=np.float32) for each in (image, again))
    if packing == "LA;16B":
        return 256 * low[..., 0] + low[..., 1]
    return (256 * high + low)[..., :3] @ LUMA


def span_unit_range(values: np.ndarray) -> np.ndarray:
    return ((values - values.min()) / (np.ptp(values) or 1)).astype(np.float32)
