"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from overread import __version__
from overread.cli.allocator import keep_freed_memory
from overread.errors import InputError

FAILURE, BAD_INPUT, INTERRUPTED = 1, 2, 130
app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
reproduce = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Run a paper's experiments, and set our figures beside its own.",
)
app.add_typer(reproduce, name="reproduce")

Data = Annotated[
    Path, typer.Argument(help="Class folders, with or without split folders, or MNIST's idx files.")
]
Out = Annotated[Path, typer.Option(help="The run folder. Repeating a command resumes it.")]
Arch = Annotated[str | None, typer.Option(help="Architectures, between commas, such as resnet50.")]
Seeds = Annotated[int | None, typer.Option(help="Runs of each architecture and depth.")]
Masks = Annotated[Path | None, typer.Option(help="Your own masks, as <stem>.png or <stem>_mask.png.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings, laid over the preset.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", help="One setting, such as training.epochs=5.")
]
Positive = Annotated[
    str | None, typer.Option(help="The class that is the finding, if its name does not say.")
]
SkipUnreadable = Annotated[
    bool, typer.Option("--skip-unreadable", help="Leave out files that cannot be read.")
]
ShowFilms = Annotated[bool, typer.Option("--show-films", help="Do not blur pictures outside the lungs.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Stop after the estimate of time and disk.")]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"overread {__version__}")
        raise typer.Exit


@app.callback()
def overread(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A second read for chest X-ray classifiers. For research and development; not a medical device."""


@app.command()
def demo(out: Out = Path("overread-demo")) -> None:
    """Run a small study on drawn chest phantoms."""
    with _working():
        from overread import api

        results = api.demo(out)
    _conclude(results, out)
    typer.echo(
        "\nThose films were synthetic. For real ones, in class folders:\n  overread study DATA --out run"
    )


@app.command()
def study(
    data: Data,
    out: Out,
    arch: Arch = None,
    depth: Annotated[
        str | None, typer.Option(help="frozen, partial, full or a number of stages, between commas.")
    ] = None,
    seeds: Seeds = None,
    preset: Annotated[str | None, typer.Option(help="quick (the default) or paper.")] = None,
    masks: Masks = None,
    config: Config = None,
    assignments: Assignments = None,
    positive: Positive = None,
    skip_unreadable: SkipUnreadable = False,
    show_films: ShowFilms = False,
    dry_run: DryRun = False,
) -> None:
    """Train across depths and seeds, and report accuracy, lung focus and consistency."""
    with _working():
        from overread.study.spec import load_spec

        spec = load_spec(
            preset,
            config,
            _flags(assignments, positive, skip_unreadable, arch=arch, depth=depth, seeds=seeds),
        )
        from overread import api

        results = api.study(spec, data, out, masks, dry_run=dry_run, show_films=show_films)
    if results:
        _conclude(results, out)


@reproduce.command()
def consistency(
    data: Data,
    out: Out,
    arch: Arch = None,
    seeds: Seeds = None,
    preset: Annotated[str, typer.Option(help="quick or paper.")] = "quick",
    masks: Masks = None,
    config: Config = None,
    assignments: Assignments = None,
    positive: Positive = None,
    skip_unreadable: SkipUnreadable = False,
    show_films: ShowFilms = False,
    dry_run: DryRun = False,
) -> None:
    """Watson et al., "Agree to Disagree", on MNIST or on chest films."""
    with _working():
        from overread import api
        from overread.report.published import as_text

        spec = api.consistency_spec(
            data, preset, config, _flags(assignments, positive, skip_unreadable, arch=arch, seeds=seeds)
        )
        results = api.study(
            spec, data, out, masks, dry_run=dry_run, show_films=show_films, reproduces="consistency"
        )
    if results:
        typer.echo(f"\n{as_text(results)}\n\nReport: {out / 'report.html'}")


@app.command()
def segment(
    images: Annotated[Path, typer.Argument(help="An image, or a folder of them.")],
    out: Annotated[Path, typer.Option(help="The folder for the masks.")],
) -> None:
    """Write one lung mask per image, as <stem>.png at the image's size."""
    with _working():
        from overread import api

        count, doubts = api.segment(images, out)
    for film, fault in doubts.items():
        typer.echo(f"Implausible mask ({fault}): {film}")
    typer.echo(f"Wrote {count} masks to {out}, {len(doubts)} of them implausible.")


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A finished run folder.")], show_films: ShowFilms = False
) -> None:
    """Draw the report again from stored results."""
    with _working():
        from overread.report.page import write_report
        from overread.study.folder import RunFolder

        run = RunFolder(folder)
        run.read_results()
        with run.held():
            results = write_report(run, show_films)
    _conclude(results, folder)


def _flags(
    assignments: list[str] | None, positive: str | None, skip_unreadable: bool, **named: Any
) -> dict[str, Any]:
    from overread.study.spec import parse_assignments

    flags = parse_assignments([*(assignments or []), *["data.skip_unreadable=true"] * skip_unreadable])
    if positive is not None:
        flags["data"] = flags.get("data", {}) | {"positive": positive}
    return flags | {name: value for name, value in named.items() if value is not None}


@contextmanager
def _working() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    from overread.progress import shown_on

    keep_freed_memory()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    try:
        with shown_on(Progress(*columns, console=Console(), transient=True, refresh_per_second=2)):
            yield
    except InputError as error:
        _stop(str(error), BAD_INPUT)
    except KeyboardInterrupt:
        _stop("Stopped. Repeat the command to resume.", INTERRUPTED)
    except OSError as error:
        _stop(f"{error}. Put that right, and repeat the command to resume.", FAILURE)


def _stop(message: str, status: int) -> None:
    typer.echo(message, file=sys.stderr)
    raise typer.Exit(status)


def _conclude(results: dict[str, Any], out: Path) -> None:
    from overread.report.wording import headline

    lines = ["", headline(results), *results["recommendation"]["reasons"], f"Report: {out / 'report.html'}"]
    typer.echo("\n".join(lines))
