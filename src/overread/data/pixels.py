"""Decoding every film once, in parallel, into one array on disk."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from overread.arrays import ArrayWriter, chunks
from overread.data.framing import Framing
from overread.data.grey import UnreadableError
from overread.data.listing import Listing
from overread.progress import track

MAX_THREADS = 8  # each holds a whole film in floats


def decode(listing: Listing, framing: Framing, path: Path) -> dict[int, str]:
    """Writes uint8 [films, size, size] as .npy, and returns the cause for each row that failed."""
    failures: dict[int, str] = {}
    rows = listing.table.index

    def read(row: int) -> np.ndarray:
        try:
            return framing.film(listing.read(row))
        except UnreadableError as error:
            failures[row] = error.cause
            return np.zeros((framing.size, framing.size), np.uint8)

    with (
        ArrayWriter(path, len(rows)) as pixels,
        ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool,
    ):
        for part in track(chunks(len(rows), 64), "Decoding films"):
            pixels.append(np.stack(list(pool.map(read, rows[part].tolist()))))
    return dict(sorted(failures.items()))
