"""The commands. Each imports what it needs when it runs, so that --help is instant."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from overread import __version__
from overread.cli.options import (
    DATA_HELP,
    Arch,
    Config,
    Data,
    DryRun,
    Masks,
    Out,
    Seeds,
    ShowFilms,
    reads_data,
)
from overread.cli.supervision import supervised

Flags = dict[str, Any]
app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
reproduce = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(
    reproduce, name="reproduce", help="Run a paper's experiments, and set our figures beside its own."
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"overread {__version__}")
        raise typer.Exit


@app.callback()
def overread(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A second read for chest X-ray classifiers. For research and development; not a medical device."""


@app.command()
@supervised
def demo(out: Out = Path("overread-demo")) -> None:
    """Run a small study on drawn chest phantoms."""
    from overread import api
    from overread.progress import say

    _conclude(api.demo(out), out)
    say("\nThose films were synthetic. For real ones, in class folders:\n  overread study DATA --out run")


@app.command()
@supervised
@reads_data
def study(
    flags: Flags,
    data: Data,
    out: Out,
    arch: Arch = None,
    depth: Annotated[
        str | None, Option(help="frozen, partial, full or a number of stages, between commas.")
    ] = None,
    seeds: Seeds = None,
    preset: Annotated[str | None, Option(help="quick (the default), paper or edema.")] = None,
    masks: Masks = None,
    config: Config = None,
    show_films: ShowFilms = False,
    dry_run: DryRun = False,
) -> None:
    """Train across depths and seeds, and report accuracy, lung focus and consistency."""
    from overread.study.spec import load_spec, nested

    spec = load_spec(preset, config, flags | nested({"arch": arch, "depth": depth, "seeds": seeds}))
    from overread import api

    if dry_run:
        api.dry_run(spec, data, out, masks)
    else:
        _conclude(api.study(spec, data, out, masks, show_films), out)


@app.command()
@supervised
@reads_data
def audit(
    flags: Flags,
    checkpoints: Annotated[list[Path], Argument(help="Weights as safetensors or a saved state dict.")],
    data: Annotated[Path, Option(help=DATA_HELP)],
    out: Out,
    arch: Annotated[
        str | None, Option(help="The torchvision or timm name. A study's weights need none.")
    ] = None,
    size: Annotated[int | None, Option(help="The side of the model's input. 224 unless given.")] = None,
    resize: Annotated[
        int | None, Option(help="Resize to this first, then crop the centre to --size.")
    ] = None,
    keep_aspect: Annotated[
        bool, Option("--keep-aspect", help="Resize the shorter side; do not stretch.")
    ] = False,
    mean: Annotated[str | None, Option(help="Per channel, between commas. ImageNet's unless given.")] = None,
    std: Annotated[str | None, Option(help="Per channel, between commas. ImageNet's unless given.")] = None,
    classes: Annotated[
        str | None, Option(help="The outputs' classes in order. Alphabetical unless given.")
    ] = None,
    output: Annotated[int | None, Option(help="The finding's output in a multi-label head, from 0.")] = None,
    expect: Annotated[Path | None, Option(help="Your own predictions, which ours must match.")] = None,
    masks: Masks = None,
    config: Config = None,
    show_films: ShowFilms = False,
) -> None:
    """Report on models that you have trained."""
    from overread import api

    model: Flags = {
        "arch": arch,
        "size": size,
        "resize": resize,
        "keep_aspect": keep_aspect or None,
        "mean": mean,
    }
    model |= {"std": std, "classes": classes, "output": output, "expect": expect, "masks": masks}
    _conclude(
        api.audit(checkpoints, data, out, config=config, settings=flags, show_films=show_films, **model), out
    )


@app.command()
@supervised
@reads_data
def check(flags: Flags, data: Data, out: Out, config: Config = None) -> None:
    """Check the data alone: what was read, duplicates and leaks."""
    from overread.study.spec import load_spec

    spec = load_spec(None, config, flags)
    from overread import api

    _conclude(api.check(spec, data, out), out)


@reproduce.command()
@supervised
@reads_data
def consistency(
    flags: Flags,
    data: Data,
    out: Out,
    arch: Arch = None,
    seeds: Seeds = None,
    preset: Annotated[str, Option(help="quick or paper.")] = "quick",
    masks: Masks = None,
    config: Config = None,
    show_films: ShowFilms = False,
    dry_run: DryRun = False,
) -> None:
    """Watson et al., "Agree to Disagree", on MNIST or on chest films."""
    from overread import api
    from overread.study.spec import nested

    spec = api.consistency_spec(data, preset, config, flags | nested({"arch": arch, "seeds": seeds}))
    if dry_run:
        api.dry_run(spec, data, out, masks)
    else:
        _conclude(api.study(spec, data, out, masks, show_films, reproduces="consistency"), out)


@app.command()
@supervised
def segment(
    images: Annotated[Path, Argument(help="An image, or a folder of them.")],
    out: Annotated[Path, Option(help="The folder for the masks.")],
) -> None:
    """Write one lung mask per image, as <stem>.png at the image's size."""
    from overread import api
    from overread.progress import say

    count, doubts = api.segment(images, out)
    for film, fault in doubts.items():
        say(f"Implausible mask ({fault}): {film}")
    say(f"Wrote {count} masks to {out}, {len(doubts)} of them implausible.")


@app.command()
@supervised
def report(
    folder: Annotated[Path, Argument(help="A finished run folder.")], show_films: ShowFilms = False
) -> None:
    """Draw the report again from stored results."""
    from overread.report.page import write_report
    from overread.study.folder import RunFolder

    run = RunFolder(folder)
    run.read_results()  # so that no other folder is made into a run folder
    with run.held():
        _conclude(write_report(run, show_films), folder)


def _conclude(results: dict[str, Any], out: Path) -> None:
    from overread.progress import say
    from overread.report.terminal import summary

    say(f"\n{summary(results)}\nReport: {out / 'report.html'}")
