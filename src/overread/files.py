"""Writing files so that a full disk or a kill leaves the old ones whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

UNFINISHED = ".unfinished"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary name for a file or folder, which becomes `path` only if all goes well."""
    draft = path.with_name(path.name + UNFINISHED)
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(draft)
    try:
        yield draft
        draft.replace(path)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """So that a power cut cannot leave a finished name on unfinished bytes."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
