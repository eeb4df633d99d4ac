"""The calls behind the commands, which join a study to its report.

Each checks its paths and reads its table before it imports torch, so a typing mistake is told at once.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from overread.data.classes import require_classes
from overread.data.framing import window_of
from overread.data.own_framing import Transform
from overread.errors import InputError
from overread.files import remove
from overread.progress import say, shown
from overread.study.sources import (
    Model,
    PathLike,
    Sources,
    as_list,
    films_in,
    require_files,
    require_models,
    require_outside,
)
from overread.study.spec import Spec, Table, labels_of, load_spec, merge, nested

if TYPE_CHECKING:
    from overread.runfolder.folder import RunFolder
    from overread.runfolder.results import Overview, Results
    from overread.study.predicting import Predictor


def study(
    spec: Spec,
    sources: Sources,
    out: Path,
    kind: str = "study",
    show_films: bool = False,
    ray: str | None = None,
    dry_run: bool = False,
    synthetic: bool = False,
) -> "Results | Overview | None":
    """Or a training, if that is its `kind`. A dry run gives None."""
    sources.require_present(out)
    require_classes(sources.listing(spec.data), spec.data.positive)
    from overread.report.page import write_report
    from overread.study.cluster import connected
    from overread.study.studying import plan_study, run_study

    with _held(
        out.absolute() if ray else out, kind, dry_run
    ) as folder:  # a worker has another working directory
        with connected(ray, spec.device) if ray and not dry_run else nullcontext() as cluster:
            plan = plan_study(spec, sources, folder, cluster, dry_run)
            if dry_run:
                return None
            run_study(plan, synthetic)
        return write_report(folder, show_films)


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
    threshold: float | None = None,
    sensitivity: float | None = None,
    prevalence: float | None = None,
    progress: bool = True,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Audits models, writes the run folder `out`, and returns what its results.json holds.

    In a notebook, that shows as the first screen of the report.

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
        threshold: The probability from which a film is called positive.
        sensitivity: In place of that, a sensitivity to choose it for, on the validation films.
        prevalence: How common the finding is where the model will be used, for the predictive values.
        progress: Whether to show progress, and each finding as it is settled.
        dry_run: Whether only to check the models and films. It writes nothing, and returns {}.
    """
    flags = _model_flags(
        arch, size, resize, keep_aspect, interpolation, channels, mean, std, classes, output, outputs
    )
    flags |= {"data.held_out": held_out or None, "data.finding": finding}
    flags |= {
        "operating.threshold": threshold,
        "operating.sensitivity": sensitivity,
        "operating.prevalence": prevalence,
    }
    spec = load_spec("audit", _path(config), merge(settings or {}, nested(flags)))
    asked = {"--loader=LOADER": loader, "--transform=TRANSFORM": transform, "--trust-code": trust_code}
    sources = Sources(
        Path(data), _path(masks), _path(external), tuple(flag for flag, value in asked.items() if value)
    )
    listed = list(models.values()) if isinstance(models, Mapping) else as_list(models)
    many = labels_of(spec.data.finding)
    if many and (expect or len(listed) > 1):
        raise InputError(
            "Several findings are audited for one model, and --expect for one finding. Do those apart."
        )
    require_models([] if loader else listed)
    require_files(expect)
    sources.require_present(Path(out))
    with shown(progress):
        if not many:
            sources.listing(spec.data)
        from overread.report.page import Shown, write_report
        from overread.study.auditing import plan_audit, run_audit
        from overread.study.given.sources import load_models, named_function
        from overread.study.many_findings import audit_findings

        given = load_models(models, spec, loader, trust_code)
        if (
            given[0].known.fixed and len(own := given[0].known.classes) == 2
        ):  # a study's weights know their positive class
            spec = load_spec("audit", flags=merge({"data": {"positive": own[1]}}, spec.changes))
        own_transform = named_function(transform) if isinstance(transform, str) else transform
        with _held(Path(out), "findings" if many else "audit", dry_run) as folder:
            if many:
                draw = None if dry_run else lambda part: write_report(part, show_films)
                overview = audit_findings(spec, sources, folder, given[0], own_transform, draw)
            else:
                plan = plan_audit(spec, sources, folder, given, _path(expect), own_transform, dry_run)
            if dry_run:
                return {}
            if many:
                folder.write_results(overview)
            else:
                run_audit(plan, given, transform is not None)
            write_report(folder, show_films)
            return Shown(folder, show_films)


def predict(
    model: Model,
    images: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    explain: int = 0,
    audit: PathLike | None = None,
    threshold: float | None = None,
    positive: str | None = None,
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
    progress: bool = True,
) -> pd.DataFrame:
    """Scores films, and returns a row for each: its path, probability, call and problem.

    A film with a problem has no probability and no call. The table's `attrs["warnings"]` lists what is known
    against the model or the batch.

    Args:
        model: Any one model that `audit` takes, or a run folder that holds model.safetensors.
        images: Files or folders.
        out: A folder for predictions.csv, and for any explanations.
        explain: For how many films, the most probable first, a page with a map is written to `out`.
        audit: The folder of this model's audit, which gives its feeding, classes and threshold.
        threshold: The probability from which a film is called positive, in place of the model's own.
        positive: Which of two `classes` is the finding, if their names do not say.

    The other arguments are those of `audit`.
    """
    flags = _model_flags(
        arch, size, resize, keep_aspect, interpolation, channels, mean, std, classes, output, outputs
    )
    flags |= {"data.finding": finding, "data.positive": positive, "operating.threshold": threshold}
    spec = load_spec("audit", flags=merge(settings or {}, nested(flags)))
    if explain < 0 or (explain and out is None):
        raise InputError("Explanations are pages, so give a count from 0 and a folder to write them to.")
    require_models([] if loader else [model])
    require_files(audit)
    paths = films_in(images)
    from overread.devices import memory_named
    from overread.runfolder.tables import write_csv
    from overread.study.given.sources import load_models, named_function
    from overread.study.predicting import Predictor, as_audited

    if audit:
        spec = as_audited(spec, Path(audit))
    with shown(progress), _held(Path(out), "predict") if out else memory_named():
        own_transform = named_function(transform) if isinstance(transform, str) else transform
        predictor = Predictor(
            load_models(model, spec, loader, trust_code)[0], spec, own_transform, _path(audit)
        )
        table = predictor.predict(paths)
        table.attrs["warnings"] = predictor.warnings()
        if out:
            write_csv(table, Path(out) / "predictions.csv")
            _explain(predictor, table, explain, Path(out) / "explanations")
        outcomes = Counter(
            table["call"].mask(table["problem"] != "", "no call, " + table["problem"].str.split(":").str[0])
        )
        say(
            f"Of {len(table):,} films: "
            f"{'; '.join(f'{count:,} {name}' for name, count in outcomes.most_common())}."
        )
        if predictor.threshold:
            say(f"A film is called {predictor.classes[1]} from a probability of {predictor.threshold:.3g}.")
        for warning in table.attrs["warnings"]:
            say(f"Warning: {warning}")
    return table


def _explain(predictor: "Predictor", table: pd.DataFrame, count: int, folder: Path) -> None:
    remove(folder)  # the pages of an earlier batch would pass for this one's
    if (chosen := table.dropna(subset="probability").nlargest(count, "probability")).empty:
        return
    from overread.report.film_page import write_film_page

    maps = predictor.maps(list(zip(map(Path, chosen["path"]), chosen["call"], strict=True)))
    for rank, ((_, row), (film, heat, method)) in enumerate(
        zip(chosen.iterrows(), maps, strict=True), start=1
    ):
        window = window_of(predictor.feeding.framing, film.shape)
        about = predictor.classes[1] if len(predictor.classes) == 2 else row["call"]
        page = folder / f"{rank:04}-{Path(row['path']).stem}.html"
        write_film_page(
            page, film, heat, window, row=row, about=about, method=method, warnings=table.attrs["warnings"]
        )


def _model_flags(
    arch: str | None,
    size: int | tuple[int, int] | None,
    resize: int | None,
    keep_aspect: bool | None,
    interpolation: str | None,
    channels: int | None,
    mean: Sequence[float] | float | str | None,
    std: Sequence[float] | float | str | None,
    classes: Sequence[str] | None,
    output: int | None,
    outputs: str | None,
) -> Table:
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
    return flags | {"data.image_size" if isinstance(size, int) else "model.shape": size}


def check(spec: Spec, data: Path, out: Path) -> "Results | Overview":
    sources = Sources(data)
    sources.require_present(out)
    sources.listing(spec.data)
    from overread.report.page import write_report
    from overread.study.checking import run_check

    with _held(out, "check") as folder:
        run_check(spec, sources, folder)
        return write_report(folder)


def segment(images: Path, out: Path) -> tuple[int, dict[Path, str]]:
    require_files(images)
    require_outside(out, images)
    if images.is_file() and out.resolve() == images.parent.resolve():
        raise InputError(
            f"{out} is the film's own folder, where its mask would be read as a film. Use another --out."
        )
    from overread.lungs.mask_files import write_masks

    return write_masks(images, out)


@contextmanager
def _held(out: Path, kind: str, dry_run: bool = False) -> Iterator["RunFolder"]:
    from overread.devices import memory_named
    from overread.runfolder.folder import RunFolder

    folder = RunFolder(out, kind)
    folder.require_usable()
    with nullcontext() if dry_run else folder.held(), memory_named():
        yield folder


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)
