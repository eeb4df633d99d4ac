"""How a film of any shape becomes the square that a model sees."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Framing:
    """Resize, then crop the centre, to the pixel as torchvision's Resize and CenterCrop do."""

    size: int
    resize: int | None = None  # before the crop; by default, `size`
    keep_aspect: bool = False  # resize the shorter side, rather than stretch both
    interpolation: str = "bilinear"

    def film(self, film: np.ndarray) -> np.ndarray:
        """[H, W] in [0, 1] to uint8 [size, size]."""
        side = self.resize or self.size
        height, width = (
            int(side * each / min(film.shape)) if self.keep_aspect else side for each in film.shape
        )
        image = Image.fromarray(np.rint(film * 255).astype(np.uint8))
        resized = np.asarray(image.resize((width, height), Image.Resampling[self.interpolation.upper()]))
        top, left = (round((each - self.size) / 2) for each in (height, width))
        return resized[top : top + self.size, left : left + self.size]

    def mask(self, mask: np.ndarray) -> np.ndarray:
        return self.film(mask.astype(np.float32)) >= 128
