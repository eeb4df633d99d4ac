"""Whether a mask can be used."""

import numpy as np
from scipy import ndimage

SMALLEST, LARGEST = 0.08, 0.7  # shares of the film
LOPSIDED = 0.35  # the smaller lung's area over the larger's


def degenerate(mask: np.ndarray) -> str:
    """Why no map can be scored against this mask, or ""."""
    if not mask.any():
        return "empty"
    return "full" if mask.all() else ""


def implausible(mask: np.ndarray) -> str:
    """Why this is unlikely to be the two lungs of a frontal film, or ""."""
    if fault := degenerate(mask):
        return fault
    if not SMALLEST <= mask.mean() <= LARGEST:
        return "too small" if mask.mean() < SMALLEST else "too large"
    regions, count = ndimage.label(mask)
    if count == 1:
        return "one region"
    smaller, larger = np.sort(np.bincount(regions.ravel())[1:])[-2:]
    return "lopsided" if smaller < LOPSIDED * larger else ""
