"""Results of jobs, each under a hash of everything that it depends on."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from overread.files import atomically, flush

# Raise a kind's number whenever its code would give another result. Jobs downstream follow.
ALGORITHMS = {
    "pixels": 2,
    "masks": 2,
    "bank": 1,
    "train": 1,
    "prior": 1,
    "evaluate": 1,
    "probe": 1,
    "attribute": 1,
    "quality": 1,
    "focus": 1,
    "agreement": 1,
    "twins": 1,
    "svcca": 1,
}


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=to_jsonable_python).encode()).hexdigest()[
        :24
    ]


def job_key(kind: str, **inputs: Any) -> str:
    return f"{kind}-{fingerprint([ALGORITHMS[kind], inputs])}"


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
