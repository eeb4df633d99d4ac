"""The calls behind the commands, which join a study to its report."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from overread.data.own_framing import Transform
from overread.data.phantoms import write_phantoms
from overread.devices import memory_named
from overread.errors import InputError
from overread.lungs.mask_files import write_masks
from overread.report.page import write_report
from overread.runfolder.folder import RunFolder
from overread.runfolder.jobs import read_json
from overread.runfolder.results import Overview, Results
from overread.study.auditing import plan_audit
from overread.study.checking import run_check
from overread.study.cluster import connected
from overread.study.given.libraries import of_object
from overread.study.given.model import GivenModel
from overread.study.given.sources import load_given, named_function
from overread.study.inputs import Sources
from overread.study.many_findings import audit_findings, labels_of
from overread.study.runner import examine
from overread.study.spec import Spec, Table, load_spec, merge, nested
from overread.study.studying import plan_study, run_study

DEMO_FILMS = {"train": 200, "val": 80, "test": 240}
DEMO_EXTERNAL_FILMS = 240  # whose marker says nothing of the label
PathLike = str | os.PathLike[str]
Model = Callable[..., Any] | PathLike


def study(
    spec: Spec, sources: Sources, out: Path, show_films: bool, ray: str | None = None
) -> Results | Overview:
    # A worker has another working directory.
    with _held(out.absolute() if ray else out, sources, "study") as folder:
        with connected(ray, spec.device) if ray else nullcontext() as cluster:
            run_study(plan_study(spec, sources, folder, cluster))
        return write_report(folder, show_films)


def dry_run(spec: Spec, sources: Sources, out: Path) -> None:
    with _held(out, sources, "study", dry_run=True) as folder:
        plan_study(spec, sources, folder, dry_run=True)


def audit(
    models: Model | Sequence[Model] | Mapping[str, Model],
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
    size: int | tuple[int, int] | None = None,
    resize: int | None = None,
    keep_aspect: bool | None = None,
    interpolation: str | None = None,
    channels: int | None = None,
    mean: Sequence[float] | float | str | None = None,
    std: Sequence[float] | float | str | None = None,
    classes: Sequence[str] | None = None,
    output: int | None = None,
    outputs: Literal["logits", "probabilities"] | None = None,
    finding: str | None = None,
    loader: Callable[[str], Any] | str | None = None,
    transform: Transform | str | None = None,
    trust_code: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Audits models, writes the run folder `out`, and returns what its results.json holds.

    Args:
        models: Modules, functions, model files or hub names: one, several, or by name.
        data: Films in any form that `overread study` reads.
        masks: A folder of lung masks. Without it, the U-Net finds the lungs.
        external: Test films from another source.
        expect: A table of your own predictions, which ours must match.
        held_out: Whether the models saw none of these patients, though they are in no test split.
        show_films: Whether the report shows films unblurred.
        config, settings: Any other settings, as a TOML file and as nested tables.
        arch: A checkpoint's torchvision or timm name.
        size, resize: Films are resized to `resize`, and their central `size` pixels are kept. An oblong
            `size` is (height, width).
        keep_aspect, interpolation: How they are resized. They are stretched, bilinearly, unless you say.
        channels, mean, std: How they are scaled. By default, as the model says, or as for ImageNet.
        classes: The outputs' classes in order. Alphabetical unless given.
        output: The finding's output in a multi-label head, from 0.
        outputs: What the outputs are, where that cannot be told.
        finding: The label in a table of several; "all"; or some between commas.
        loader: A function from each model's path to the model, or "FILE.py:FUNCTION".
        transform: Yours, from a PIL image to [C, H, W], in place of all the resizing and scaling above.
        trust_code: Whether to open files that can run code, such as pickles and TorchScript.
        dry_run: Whether only to check the models and films. It writes nothing, and returns {}.
    """
    model: Table = {
        "arch": arch,
        "resize": resize,
        "keep_aspect": keep_aspect,
        "interpolation": interpolation,
    }
    model |= {
        "channels": channels,
        "mean": mean,
        "std": std,
        "classes": classes,
        "output": output,
        "outputs": outputs,
    }
    flags = {f"model.{name}": value for name, value in model.items()}
    flags |= {
        "data.image_size" if isinstance(size, int) else "model.shape": size,
        "data.held_out": held_out or None,
        "data.finding": finding,
    }
    spec = load_spec("audit", _path(config), merge(settings or {}, nested(flags)))
    given = _given(models, spec, named_function(loader) if isinstance(loader, str) else loader, trust_code)
    if (
        len(own := given[0].known.classes) == 2 and given[0].provenance.seen
    ):  # a study's weights know their positive class
        spec = load_spec("audit", flags=merge({"data": {"positive": own[1]}}, spec.changes))
    asked = {"--loader=LOADER": loader, "--transform=TRANSFORM": transform, "--trust-code": trust_code}
    own_code = tuple(flag for flag, value in asked.items() if value)
    sources = Sources(Path(data), _path(masks), _path(external), own_code)
    transform, many = (
        named_function(transform) if isinstance(transform, str) else transform,
        labels_of(spec.data.finding),
    )
    if many and (expect or len(given) > 1):
        raise InputError(
            "Several findings are audited for one model, and --expect for one finding. Do those apart."
        )
    with _held(Path(out), sources, "findings" if many else "audit", dry_run) as folder:
        draw = None if dry_run else lambda part: write_report(part, show_films)
        if many:
            results: Results | Overview = audit_findings(spec, sources, folder, given[0], transform, draw)
        else:
            plan = plan_audit(spec, sources, folder, given, _path(expect), transform, dry_run)
        if dry_run:
            return {}
        folder.write_results(results if many else examine(plan))
        write_report(folder, show_films)
        return read_json(folder.results)


def _given(
    models: Model | Sequence[Model] | Mapping[str, Model],
    spec: Spec,
    loader: Callable[[str], Any] | None,
    trust_code: bool,
) -> list[GivenModel]:
    def load(model: Model) -> GivenModel:
        if isinstance(model, str | os.PathLike):
            return load_given(Path(model), spec, loader, trust_code)
        return of_object("model", model)

    if isinstance(models, Mapping):
        given = [replace(load(each), name=name) for name, each in models.items()]
    else:
        given = [
            load(each)
            for each in (models if isinstance(models, Sequence) and not isinstance(models, str) else [models])
        ]
    if not given:
        raise InputError("Give at least one model to audit.")
    return given


def check(spec: Spec, data: Path, out: Path) -> Results | Overview:
    with _held(out, Sources(data), "check") as folder:
        run_check(spec, data, folder)
        return write_report(folder)


def demo(out: Path) -> Results | Overview:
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
def _held(out: Path, sources: Sources, kind: str, dry_run: bool = False) -> Iterator[RunFolder]:
    for data in filter(None, (sources.data, sources.external)):
        _require_outside(out, data)
    folder = RunFolder(out, kind)
    folder.require_usable()
    with nullcontext() if dry_run else folder.held(), memory_named():
        yield folder


def _require_outside(out: Path, data: Path) -> None:
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{out} is inside {data}, where it would be read as films. Use another --out.")


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)
