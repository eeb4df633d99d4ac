"""One image file to one grey array."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from overread.data.dicom import is_dicom, read_dicom
from overread.data.grey import LUMA, MAX_PIXELS, TOO_LARGE, UnreadableError, span_unit_range

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
# Pillow keeps only the high byte of 16-bit colour. Unpacking it these ways brings out the low byte.
LOW_BYTES = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L", "LA;16B": "RGBA"}
BITS_PER_SAMPLE = 258


def read_image(path: str | Path) -> np.ndarray:
    """A film as float32 [H, W] in [0, 1], bone bright, and upright by its EXIF orientation.

    8-bit values are divided by 255. Deeper ones are scaled so that those the file holds span [0, 1].
    """
    if is_dicom(Path(path)):
        return read_dicom(Path(path))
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
