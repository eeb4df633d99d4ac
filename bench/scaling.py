"""Time and memory of a frozen ResNet-18 study at one and at ten times the films: scaling.py KERMANY."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from memory import gigabytes_of
from PIL import Image

from overread.data.sources import list_films
from overread.streams import stream

SETTINGS = ["training.films=all", "data.validation_films=all", "training.views=1", "data.image_size=64"]
STUDY = ["--arch", "resnet18", "--depth", "frozen", *(f"--set={each}" for each in SETTINGS)]


def write_copies(kermany, root, copies):
    """Each copy is turned, shifted and cropped its own way, and is a patient of its own."""
    for row, film in list_films(kermany).table.iterrows():
        image, folder = Image.open(kermany / film["path"]), root / film["split"] / film["label"]
        folder.mkdir(parents=True, exist_ok=True)
        for copy in range(copies):
            chance = stream("copy", row, copy)
            turn, shift = 3 * ((copy + 5) % 10 - 5), tuple(chance.uniform(-8, 8, 2))
            # Kermany holds some films twice, and a shift alone can leave their copies alike.
            near, far = chance.uniform(0, 0.1, (2, 2)) * image.size
            turned = image.rotate(turn, Image.Resampling.BILINEAR, translate=shift)
            turned.resize(image.size, box=(*near, *(image.size - far))).save(folder / f"{row}-{copy}.jpg")


def measure(kermany, copies):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_copies(kermany, root / "films", copies)
        start = time.perf_counter()
        study = subprocess.Popen(
            [sys.executable, "-m", "overread", "study", root / "films", "--out", root / "run", *STUDY]
        )
        with gigabytes_of(study.pid) as readings:
            assert study.wait() == 0
        seconds, overlaps = (
            time.perf_counter() - start,
            json.loads((root / "run/results.json").read_text())["checks"]["overlaps"],
        )
    duplicates = overlaps["identical_sets"] + overlaps["near_sets"]
    print(
        f"{copies}× the films, {duplicates} sets of duplicates: {seconds:.0f} s, peak {max(readings):.2f} GB",
        flush=True,
    )
    return seconds, max(readings)


if __name__ == "__main__":
    once, tenfold = (measure(Path(sys.argv[1]), copies) for copies in (1, 10))
    print(f"Time {tenfold[0] / once[0]:.1f}×, memory {tenfold[1] / once[1]:.2f}×")
