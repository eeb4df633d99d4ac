"""Each command on 100 and on 10,000 drawn chests: sizes.py [COMMAND...]. The model is that of `train`.

A command is timed from the start of its process and, if it has a call, in a Python that has made it before.
"""

import shutil
import sys
from functools import partial

from commands import overread
from timing import scratch, seconds

import overread as ov
from overread.data.phantoms import write_phantoms

COUNTS = (100, 10_000)
STEPS = 100  # training does not grow with the films, so a little of it will do
ALONE = "--one-film-per-patient"
TRAINING = ["--seeds=1", "--preset=quick", f"--set=training.steps={STEPS}", ALONE]


def write_films(root, count):
    """A fifth of them are test films, and a tenth validate."""
    counts = {"train": 7 * count // 10, "val": count // 10, "test": count // 5}
    write_phantoms(root / "films", root / "masks", counts, 224, 0.5, varied=True)
    return root / "films"


def ways_to_run(films, model, out):
    """By command: its arguments, and its call or None."""
    quiet = {"out": out, "progress": False}
    patients = {"data": {"one_film_per_patient": True}}
    training = {"seeds": 1, "preset": "quick", "settings": patients | {"training": {"steps": STEPS}}}
    return {
        "check": ([films, ALONE], None),
        "segment": ([films], None),
        "predict": ([model, films], partial(ov.predict, model, films, **quiet)),
        "audit": (
            [model, "--data", films, ALONE],
            partial(ov.audit, model, films, settings=patients, **quiet),
        ),
        "train": ([films, *TRAINING], partial(ov.train, films, **training, **quiet)),
        "study": ([films, "--arch=resnet18", "--seeds=1", ALONE], None),
    }


def timed(work, out):
    taken = seconds(work)
    shutil.rmtree(out)
    return f"{taken:.1f} s"


def main(names):
    print("| Command | Films | Command line | Python |\n|---|---|---|---|")
    with scratch() as root:
        model = root / "trained/model.safetensors"
        out = root / "out"
        for count in COUNTS:
            films = write_films(root / str(count), count)
            is_first = not model.exists()
            if is_first:
                overread("train", films, "--out", model.parent, *TRAINING)
            for name, (arguments, call) in ways_to_run(films, model, out).items():
                if names and name not in names:
                    continue
                command = timed(partial(overread, name, *arguments, "--out", out), out)
                if call and is_first:
                    timed(call, out)  # which imports what it needs
                print(
                    f"| `{name}` | {count:,} | {command} | {timed(call, out) if call else ''} |", flush=True
                )


if __name__ == "__main__":
    main(sys.argv[1:])
