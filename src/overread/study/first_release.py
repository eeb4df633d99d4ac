"""Finding the runs that the first release trained, so that none is trained again.

It named a training job after its films' files, where we name one after their pixels. Its job still stands
if we decode the same pixels, and read the same masks, as it did.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from overread.arrays import mapped
from overread.data.framing import Framing
from overread.files import atomically
from overread.study.decoding import content_of
from overread.study.films import split_hash
from overread.study.folder import RunFolder
from overread.study.store import Store, fingerprint, read_json, write_json

RECORD = "first-release-pixels.json"


def record_pixels(store: Store) -> None:
    """Keeps a hash of each film that it decoded, as the films themselves are about to be dropped."""
    for folder in store.root.glob("pixels-*"):
        if (folder / "pictures.npy").exists():
            contents = _recorded(store) | set(content_of(mapped(folder / "pixels.npy")))
            with atomically(store.root / RECORD) as draft:
                write_json(draft, sorted(contents))


def _recorded(store: Store) -> set[str]:
    return set(read_json(store.root / RECORD)) if (store.root / RECORD).exists() else set()


def _key(kind: str, **inputs: Any) -> str:
    return f"{kind}-{fingerprint([1, inputs])}"


def masks_key(films: pd.DataFrame, framing: Framing, digests: list[str | None]) -> str:
    return _key("masks", films=split_hash(films), framing=framing, sources=digests)


def training_key(
    folder: RunFolder,
    inputs: dict[str, Any],
    training: pd.DataFrame,
    validation: pd.DataFrame,
    read_masks: Callable[[], np.ndarray],
) -> str | None:
    """The name of its job, finished or not, that had these inputs; if there is one and it still stands.

    Before the films are decoded, as in a dry run, it is taken to stand.
    """
    key = _key("train", **inputs, training=split_hash(training), validation=split_hash(validation))
    if key not in folder.store and not folder.checkpoint(key).exists():
        return None
    if "content" not in training:
        return key
    if not _recorded(folder.store).issuperset([*training["content"], *validation["content"]]):
        return None
    if "masks" in inputs:
        stored = folder.store[inputs["masks"]] / "masks.npy"
        return key if stored.exists() and np.array_equal(mapped(stored), read_masks()) else None
    return key
