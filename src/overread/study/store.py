"""Results of jobs, each under a hash of everything that it depends on."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

# Raise a kind's number whenever its code would give another result. Jobs downstream follow.
ALGORITHMS = {
    "pixels": 1,
    "masks": 1,
    "bank": 1,
    "train": 1,
    "evaluate": 1,
    "probe": 1,
    "attribute": 1,
    "quality": 1,
    "focus": 1,
    "agreement": 1,
    "twins": 1,
    "svcca": 1,
}
UNFINISHED = ".unfinished"


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=to_jsonable_python).encode()).hexdigest()[
        :24
    ]


def job_key(kind: str, **inputs: Any) -> str:
    return f"{kind}-{fingerprint([ALGORITHMS[kind], inputs])}"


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


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __contains__(self, key: str) -> bool:
        return (self.root / key).is_dir()

    def __getitem__(self, key: str) -> Path:
        return self.root / key

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        with atomically(self[key]) as draft:
            draft.mkdir()
            yield draft
            for file in draft.iterdir():
                flush(file)

    def ensure(self, key: str, job: Callable[[Path], None]) -> Path:
        """The folder of a job's result. The job runs, and fills that folder, only if it never has."""
        if key not in self:
            with self.writing(key) as draft:
                job(draft)
        return self[key]

    def ensure_json(self, key: str, job: Callable[[], Any]) -> Any:
        return read_json(
            self.ensure(key, lambda folder: write_json(folder / "result.json", job())) / "result.json"
        )


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, default=lambda array: array.tolist()), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
