"""How a film of any shape becomes the square that a model sees."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


def in_8_bits(film: np.ndarray) -> np.ndarray:
    return film if film.dtype == np.uint8 else np.rint(film * 255).astype(np.uint8)


@dataclass(frozen=True)
class Framing:
    """Resize, then crop the centre, to the pixel as torchvision's Resize and CenterCrop do."""

    size: int
    resize: int | None = None  # before the crop; by default, `size`
    keep_aspect: bool = False  # resize the shorter side, rather than stretch both
    interpolation: str = "bilinear"

    def film(self, film: np.ndarray, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """[H, W] in [0, 1] or uint8 to uint8 [size, size], as if first stretched to any `shape`."""
        side, shape = self.resize or self.size, shape or film.shape
        height, width = (int(side * each / min(shape)) if self.keep_aspect else side for each in shape)
        image = Image.fromarray(in_8_bits(film))
        resized = np.asarray(image.resize((width, height), Image.Resampling[self.interpolation.upper()]))
        top, left = (round((each - self.size) / 2) for each in (height, width))
        return resized[top : top + self.size, left : left + self.size]

    def mask(self, mask: np.ndarray, film_shape: tuple[int, ...] | None = None) -> np.ndarray:
        """A mask covers its whole film, whatever size it was saved at."""
        return self.film(mask.astype(np.float32), film_shape) >= 128
