"""Films that are the same picture, saved again at another size, quality or contrast."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from overread.arrays import chunks

# All chests share their coarsest shapes, and recompression changes the finest.
LOWEST, HIGHEST = 4, 28  # cosine frequencies
SAME_PICTURE = 0.97
SMALLEST_SIDE = 2 * HIGHEST
PRODUCTS_AT_ONCE = 2**23


def signatures(pixels: np.ndarray, films: np.ndarray) -> np.ndarray:
    """Unit vectors of mid-range cosine coefficients, weighted so that each band counts alike."""
    side, frequencies = pixels.shape[1], np.arange(HIGHEST)
    basis = np.cos(np.pi * np.outer(frequencies, np.arange(side) + 0.5) / side).astype(np.float32)
    radius = np.hypot(frequencies[:, None], frequencies).astype(np.float32)
    band = (radius >= LOWEST) & (radius < HIGHEST)
    rows = np.concatenate(
        [
            (basis @ pixels[films[part]].astype(np.float32) @ basis.T * radius**2)[:, band]
            for part in chunks(len(films), 256)
        ]
    )
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 10 * side**2, norms, np.inf)  # a blank film resembles nothing


def same_pictures(pixels: np.ndarray) -> np.ndarray:
    """A number for each film [N, S, S], shared by near duplicates."""
    rows, first, second = signatures(pixels, np.arange(len(pixels))), [], []
    for part in chunks(len(rows), max(1, PRODUCTS_AT_ONCE // len(rows))):
        these, those = np.nonzero(rows[part] @ rows[part.start :].T >= SAME_PICTURE)
        first.append(these + part.start)
        second.append(those + part.start)
    ends = np.concatenate(first), np.concatenate(second)
    return connected_components(
        coo_array((np.ones(len(ends[0])), ends), shape=(len(rows),) * 2), directed=False
    )[1]


def also_among(these: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each of these signatures has a near duplicate among the others."""
    parts = chunks(len(these), max(1, PRODUCTS_AT_ONCE // len(others)))
    return np.concatenate([(these[part] @ others.T >= SAME_PICTURE).any(axis=1) for part in parts])
