"""Finding the runs that the first release trained, so that none is trained again.

It named a training job after its films' files, where we name one after their pixels. Its job still stands
if we decode the same pixels, and read the same masks, as it did.
"""

from dataclasses import replace

import numpy as np

from overread.arrays import mapped
from overread.files import atomically
from overread.films.decoding import content_of
from overread.films.masks import find_lungs
from overread.runfolder.jobs import Store, Task, fingerprint, read_json, write_json
from overread.study.fit.train import checkpoint_of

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


def _key(kind: str, **inputs: object) -> str:
    return f"{kind}-{fingerprint([1, inputs])}"


def as_released(task: Task) -> Task:
    """The training task under its old name, if that job was begun and still stands.

    Before the films are decoded, as in a dry run, it is taken to stand.
    """
    run, films, validation, masks, seed, device = task.arguments
    inputs = {
        "blueprint": run.blueprint,
        "start": run.start,
        "depth": run.depth,
        "streams": [seed, run.seed, run.order],
    }
    inputs |= {
        "recipe": run.recipe.fingerprint,
        "training": films.split_hash,
        "validation": validation.split_hash,
    }
    inputs["precision"] = f"{device} {'mixed' if device == 'cuda' else 'float32'}, float16 banks"
    if masks and masks.task.job is not find_lungs:  # it knew no region but the lungs
        return task
    if masks:
        _, files, framing = masks.task.arguments
        inputs |= {
            "remedy": run.remedy.name,
            "masks": _key("masks", films=films.split_hash, framing=framing, sources=files),
        }
    old = replace(task, key=_key("train", **inputs))
    if run.remedy.name not in ("none", "swap", "rrr") or not (old.done or checkpoint_of(old).exists()):
        return task
    if "content" not in films.table:
        return old
    stands = _recorded(task.store).issuperset([*films.table["content"], *validation.table["content"]])
    if stands and masks:
        stored = task.store.root / inputs["masks"] / "masks.npy"
        stands = stored.exists() and np.array_equal(mapped(stored), mapped(masks.task.ensure() / "masks.npy"))
    return old if stands else task
