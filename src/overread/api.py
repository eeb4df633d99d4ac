"""The calls behind the commands, which join a study to its report."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from torch import nn

from overread.data.phantoms import write_phantoms
from overread.devices import memory_named
from overread.errors import InputError
from overread.lungs.mask_files import write_masks
from overread.report.page import write_report
from overread.runfolder.folder import RunFolder
from overread.runfolder.jobs import read_json
from overread.runfolder.results import Results
from overread.study.auditing import run_audit
from overread.study.checking import run_check
from overread.study.cluster import connected
from overread.study.inputs import Sources
from overread.study.model_sources import GivenModel, load_given
from overread.study.spec import Spec, Table, load_spec, merge, nested
from overread.study.studying import plan_study, run_study

DEMO_FILMS = {"train": 200, "val": 80, "test": 240}
DEMO_EXTERNAL_FILMS = 240  # whose marker says nothing of the label
PathLike = str | os.PathLike[str]
Model = nn.Module | PathLike


def study(spec: Spec, sources: Sources, out: Path, show_films: bool, ray: str | None = None) -> Results:
    # A worker has another working directory.
    with _held(out.absolute() if ray else out, sources, "study") as folder:
        with connected(ray, spec.device) if ray else nullcontext() as cluster:
            run_study(plan_study(spec, sources, folder, cluster))
        return write_report(folder, show_films)


def dry_run(spec: Spec, sources: Sources, out: Path) -> None:
    _require_outside(out, sources.data)
    folder = RunFolder(out, "study")
    folder.require_usable()
    plan_study(spec, sources, folder, dry_run=True)


def audit(
    models: Model | Sequence[Model] | Mapping[str, nn.Module],
    data: PathLike,
    out: PathLike,
    *,
    masks: PathLike | None = None,
    external: PathLike | None = None,
    expect: PathLike | None = None,
    held_out: bool = False,
    show_films: bool = False,
    config: PathLike | None = None,
    settings: Table | None = None,
    arch: str | None = None,
    size: int | None = None,
    resize: int | None = None,
    keep_aspect: bool | None = None,
    interpolation: str | None = None,
    channels: int | None = None,
    mean: Sequence[float] | float | str | None = None,
    std: Sequence[float] | float | str | None = None,
    classes: Sequence[str] | None = None,
    output: int | None = None,
) -> dict[str, Any]:
    """Audits models, writes the run folder `out`, and returns what its results.json holds.

    Args:
        models: Modules or checkpoint files: one, several, or modules by name.
        data: Films in any form that `overread study` reads.
        masks: A folder of lung masks. Without it, the U-Net finds the lungs.
        external: Test films from another source.
        expect: A table of your own predictions, which ours must match.
        held_out: Whether the models saw none of these patients, though they are in no test split.
        show_films: Whether the report shows films unblurred.
        config, settings: Any other settings, as a TOML file and as nested tables.
        arch: A checkpoint's torchvision or timm name.
        size, resize: Films are resized to `resize`, and their central `size` pixels (224) are kept.
        keep_aspect, interpolation: How they are resized. They are stretched, bilinearly, unless you say.
        channels, mean, std: How they are scaled. ImageNet's three channels unless given.
        classes: The outputs' classes in order. Alphabetical unless given.
        output: The finding's output in a multi-label head, from 0.
    """
    model: Table = {
        "arch": arch,
        "resize": resize,
        "keep_aspect": keep_aspect,
        "interpolation": interpolation,
    }
    model |= {"channels": channels, "mean": mean, "std": std, "classes": classes, "output": output}
    flags = {f"model.{name}": value for name, value in model.items()} | {
        "data.image_size": size,
        "data.held_out": held_out or None,
    }
    spec = load_spec("audit", _path(config), merge(settings or {}, nested(flags)))
    if isinstance(models, Mapping):
        given = [GivenModel(name, each) for name, each in models.items()]
    else:
        listed = [models] if isinstance(models, nn.Module | str | os.PathLike) else models
        given = [
            GivenModel("model", each) if isinstance(each, nn.Module) else load_given(Path(each), spec)
            for each in listed
        ]
    if not given:
        raise InputError("Give at least one model to audit.")
    if (own := given[0].blueprint) is not None:
        known = {"image_size": own.image_size} | (
            {"positive": own.classes[1]} if len(own.classes) == 2 else {}
        )
        spec = load_spec("audit", flags=merge({"data": known}, spec.changes))
    sources = Sources(Path(data), _path(masks), _path(external))
    with _held(Path(out), sources, "audit") as folder:
        run_audit(spec, sources, folder, given, _path(expect))
        write_report(folder, show_films)
        return read_json(folder.results)


def check(spec: Spec, data: Path, out: Path) -> Results:
    with _held(out, Sources(data), "check") as folder:
        run_check(spec, data, folder)
        return write_report(folder)


def demo(out: Path) -> Results:
    folder, spec = RunFolder(out, "study"), load_spec("demo")
    films, masks, external = out / "phantoms", out / "phantom-masks", out / "other-phantoms"
    with folder.held():
        write_phantoms(films, masks, DEMO_FILMS, spec.data.image_size, varied=True)
        write_phantoms(
            external,
            masks,
            {"testing": DEMO_EXTERNAL_FILMS},
            spec.data.image_size,
            marker_follows=0.5,
            varied=True,
        )
        run_study(plan_study(spec, Sources(films, masks, external), folder), synthetic=True)
        return write_report(folder)


def segment(images: Path, out: Path) -> tuple[int, dict[Path, str]]:
    _require_outside(out, images)
    if images.is_file() and out.resolve() == images.parent.resolve():
        raise InputError(
            f"{out} is the film's own folder, where its mask would be read as a film. Use another --out."
        )
    return write_masks(images, out)


@contextmanager
def _held(out: Path, sources: Sources, kind: str) -> Iterator[RunFolder]:
    for data in filter(None, (sources.data, sources.external)):
        _require_outside(out, data)
    folder = RunFolder(out, kind)
    with folder.held(), memory_named():
        yield folder


def _require_outside(out: Path, data: Path) -> None:
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{out} is inside {data}, where it would be read as films. Use another --out.")


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)
