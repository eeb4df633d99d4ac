"""The calls behind the commands, which join a study to its report."""

from pathlib import Path
from typing import Any

from overread.data.mnist import is_mnist
from overread.data.phantoms import write_phantoms
from overread.errors import InputError
from overread.lungs.mask_files import write_masks
from overread.report.page import write_report
from overread.study.folder import Results, RunFolder
from overread.study.runner import plan_study, run_study
from overread.study.spec import Spec, Table, load_spec

DEMO_FILMS = {"train": 96, "val": 40, "test": 60}


def study(
    spec: Spec,
    data: Path,
    out: Path,
    masks: Path | None = None,
    *,
    dry_run: bool = False,
    show_films: bool = False,
    **extras: Any,
) -> Results | None:
    _require_outside(out, data)
    folder = RunFolder(out)
    folder.require_usable()
    if dry_run:
        plan_study(spec, data, folder, masks)
        return None
    with folder.held():
        run_study(plan_study(spec, data, folder, masks), {"synthetic": False, "reproduces": None} | extras)
        return write_report(folder, show_films)


def demo(out: Path) -> Results:
    folder, spec = RunFolder(out), load_spec("demo")
    films, masks = out / "phantoms", out / "phantom-masks"
    with folder.held():
        write_phantoms(films, masks, DEMO_FILMS, spec.data.image_size)
        run_study(plan_study(spec, films, folder, masks), {"synthetic": True, "reproduces": None})
        return write_report(folder, show_films=True)


def consistency_spec(data: Path, size: str, config: Path | None, flags: Table) -> Spec:
    """The second paper's preset for this kind of data. `size` is quick or paper."""
    if size not in ("quick", "paper"):
        raise InputError(f"--preset must be quick or paper, not {size!r}.")
    return load_spec(f"consistency-{'mnist' if is_mnist(data) else 'chest'}-{size}", config, flags)


def segment(images: Path, out: Path) -> tuple[int, dict[Path, str]]:
    if images.is_dir():
        _require_outside(out, images)
    return write_masks(images, out)


def _require_outside(out: Path, data: Path) -> None:
    if out.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{out} is inside {data}, where it would be read as films. Use another --out.")
