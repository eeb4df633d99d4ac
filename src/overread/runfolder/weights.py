"""weights/: names for the latest command's weights. No weights are ever lost to make room for them."""

import os
import shutil
from pathlib import Path

from overread.data.headers import file_digest
from overread.files import atomically
from overread.progress import say


def publish_weights(folder: Path, weights: dict[str, Path]) -> None:
    """Earlier settings' weights stay with their jobs. Where those are gone, they move to earlier/."""
    folder.mkdir(exist_ok=True)
    for old in sorted(folder.glob("*-seed*.safetensors")):
        if old.stat().st_nlink > 1:
            old.unlink()
        elif (digest := file_digest(old)) != (old.stem in weights and file_digest(weights[old.stem])):
            kept = folder / "earlier" / f"{old.stem}-{digest[:8]}.safetensors"
            kept.parent.mkdir(exist_ok=True)
            old.replace(kept)
            say(f"Moved the earlier {old.name} to {kept}.")
    for name, source in weights.items():
        with atomically(folder / f"{name}.safetensors") as draft:
            try:
                os.link(source, draft)
            except OSError:  # a file system without hard links
                shutil.copyfile(source, draft)
