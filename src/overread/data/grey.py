"""What every image reader shares: the pixel limit, the error, and the grey scale."""

from pathlib import Path

import numpy as np

from overread.errors import InputError

MAX_PIXELS = 80_000_000
TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels; scale it down"
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


class UnreadableError(InputError):
    def __init__(self, path: str | Path, cause: str) -> None:
        self.cause = " ".join(cause.split()).rstrip(".")
        super().__init__(f"{path} cannot be read: {self.cause}.")


def span_unit_range(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float32)
    return (values - values.min()) / (np.ptp(values) or 1)
