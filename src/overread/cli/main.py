"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from overread import __version__
from overread.cli.options import (
    DATA_HELP,
    AcceptUnsettled,
    Arch,
    Config,
    Data,
    DryRun,
    External,
    Finished,
    Masks,
    Out,
    Ray,
    Seeds,
    ShowFilms,
    Strict,
    reads_data,
)
from overread.cli.supervision import FAILED_FINDING, UNSETTLED_FINDING, stop, supervised

if TYPE_CHECKING:
    from overread.runfolder.results import Overview, Results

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
    remedy: Annotated[
        str | None, Option(help="none (the default), swap, rrr or consensus, between commas.")
    ] = None,
    seeds: Seeds = None,
    preset: Annotated[str | None, Option(help="quick (the default), paper or edema.")] = None,
    masks: Masks = None,
    external: External = None,
    config: Config = None,
    show_films: ShowFilms = False,
    strict: Strict = False,
    accept_unsettled: AcceptUnsettled = False,
    ray: Ray = None,
    dry_run: DryRun = False,
) -> None:
    """Train across depths and seeds, and report accuracy, lung focus and consistency."""
    from overread.study.spec import load_spec, nested

    spec = load_spec(
        preset, config, flags | nested({"arch": arch, "depth": depth, "remedy": remedy, "seeds": seeds})
    )
    from overread import api

    sources = api.Sources(data, masks, external)
    if dry_run:
        api.dry_run(spec, sources, out)
    else:
        _conclude(api.study(spec, sources, out, show_films, ray), out, strict, accept_unsettled)


@app.command()
@supervised
@reads_data
def audit(
    flags: Flags,
    models: Annotated[
        list[Path], Argument(help="PyTorch, Keras, ONNX or TFLite files, or Hugging Face folders or names.")
    ],
    data: Annotated[Path, Option(help=DATA_HELP)],
    out: Out,
    arch: Annotated[
        str | None, Option(help="The torchvision or timm name. A study's weights need none.")
    ] = None,
    loader: Annotated[str | None, Option(help="FILE.py:FUNCTION, from a model's path to the model.")] = None,
    trust_code: Annotated[
        bool, Option("--trust-code", help="Open files that can run code, such as pickles.")
    ] = False,
    transform: Annotated[
        str | None, Option(help="FILE.py:NAME, from a PIL image to the model's input.")
    ] = None,
    outputs: Annotated[str | None, Option(help="logits or probabilities, where that cannot be told.")] = None,
    size: Annotated[
        str | None, Option(help="The input's side, or HEIGHTxWIDTH. The model's own, or 224.")
    ] = None,
    resize: Annotated[
        int | None, Option(help="Resize to this first, then crop the centre to --size.")
    ] = None,
    keep_aspect: Annotated[
        bool, Option("--keep-aspect", help="Resize the shorter side; do not stretch.")
    ] = False,
    mean: Annotated[
        str | None, Option(help="Per channel, between commas. The model's own, or ImageNet's.")
    ] = None,
    std: Annotated[
        str | None, Option(help="Per channel, between commas. The model's own, or ImageNet's.")
    ] = None,
    classes: Annotated[
        str | None, Option(help="The outputs' classes in order. Alphabetical unless given.")
    ] = None,
    output: Annotated[int | None, Option(help="The finding's output in a multi-label head, from 0.")] = None,
    expect: Annotated[Path | None, Option(help="Your own predictions, which ours must match.")] = None,
    held_out: Annotated[
        bool,
        Option(
            "--held-out",
            help="The models saw none of these films or patients, though they are in no test split.",
        ),
    ] = False,
    masks: Masks = None,
    external: External = None,
    config: Config = None,
    show_films: ShowFilms = False,
    strict: Strict = False,
    accept_unsettled: AcceptUnsettled = False,
    dry_run: DryRun = False,
) -> None:
    """Report on models that you have trained. --finding may be all, or several between commas."""
    if size and not re.fullmatch(r"\d+(x\d+)?", size):
        raise typer.BadParameter(
            "Give a number such as 224, or a height and width such as 160x128.", param_hint="--size"
        )
    from overread import api

    sides = [int(each) for each in size.split("x")] if size else []
    model: Flags = {
        "arch": arch,
        "size": sides[0] if len(sides) == 1 else sides or None,
        "resize": resize,
        "keep_aspect": keep_aspect or None,
    }
    model |= {"mean": mean, "std": std, "classes": classes, "output": output, "held_out": held_out}
    files: Flags = {"expect": expect, "masks": masks, "external": external, "config": config}
    model |= {"outputs": outputs, "loader": loader, "transform": transform, "trust_code": trust_code}
    api.audit(models, data, out, settings=flags, show_films=show_films, dry_run=dry_run, **files, **model)
    if not dry_run:
        _conclude(api.RunFolder(out).read_results(), out, strict, accept_unsettled)


@app.command()
@supervised
@reads_data
def check(
    flags: Flags,
    data: Data,
    out: Out,
    config: Config = None,
    strict: Strict = False,
    accept_unsettled: AcceptUnsettled = False,
) -> None:
    """Check the data alone: what was read, duplicates and leaks."""
    from overread.study.spec import load_spec

    spec = load_spec(None, config, flags)
    from overread import api

    _conclude(api.check(spec, data, out), out, strict, accept_unsettled)


def _add_reproduction(paper: str, summary: str) -> None:
    @reproduce.command(paper, help=summary)
    @supervised
    @reads_data
    def command(
        flags: Flags,
        data: Data,
        out: Out,
        arch: Arch = None,
        seeds: Seeds = None,
        preset: Annotated[str, Option(help="quick or paper.")] = "quick",
        masks: Masks = None,
        config: Config = None,
        show_films: ShowFilms = False,
        ray: Ray = None,
        dry_run: DryRun = False,
    ) -> None:
        from overread import api
        from overread.study.reproductions import reproduction_spec
        from overread.study.spec import nested

        spec = reproduction_spec(paper, data, preset, config, flags | nested({"arch": arch, "seeds": seeds}))
        if dry_run:
            api.dry_run(spec, api.Sources(data, masks), out)
        else:
            _conclude(api.study(spec, api.Sources(data, masks), out, show_films, ray), out)


_add_reproduction("depth", 'Kamtam et al., "Impact of Fine-Tuning Depth", on chest films of two classes.')
_add_reproduction("consistency", 'Watson et al., "Agree to Disagree", on MNIST or on chest films.')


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
    folder: Finished,
    show_films: ShowFilms = False,
    strict: Strict = False,
    accept_unsettled: AcceptUnsettled = False,
) -> None:
    """Draw the report again from stored results."""
    from overread.report.page import write_report
    from overread.runfolder.folder import RunFolder

    run = RunFolder(folder)
    run.read_results()  # so that no other folder is made into a run folder
    with run.held():
        for part in sorted(folder.glob("findings/*/results.json")):
            write_report(RunFolder(part.parent), show_films)
        _conclude(write_report(run, show_films), folder, strict, accept_unsettled)


@app.command()
@supervised
def blind(
    folder: Finished,
    out: Annotated[Path, Option(help="A new folder, to send to the readers.")],
    show_films: ShowFilms = False,
) -> None:
    """Write a gallery of maps that names no model, and a sheet to rate them on."""
    from overread.progress import say
    from overread.report.blinded import write_blinded
    from overread.runfolder.folder import RunFolder

    write_blinded(RunFolder(folder), out, show_films)
    say(f"Send {out} to each reader. Then, with their sheets:\n  overread unblind {folder} SHEET...")


@app.command()
@supervised
def unblind(
    folder: Finished,
    sheets: Annotated[list[Path], Argument(help="Filled rating sheets, one for each reader.")],
) -> None:
    """Print each model's mean rating."""
    from overread.progress import say
    from overread.ratings import summarise_ratings
    from overread.report.terminal import ratings_summary
    from overread.runfolder.folder import RunFolder

    say(ratings_summary(summarise_ratings(RunFolder(folder), sheets)))


def _conclude(
    results: "Results | Overview", out: Path, strict: bool = False, accept_unsettled: bool = False
) -> None:
    from overread.progress import say
    from overread.report.terminal import summary
    from overread.verdict.gate import failures, unsettled

    say(f"\n{summary(results)}\nReport: {out / 'report.html'}")
    if strict and (failed := failures(results)):
        stop("\n".join(["Failed under --strict:", *failed]), FAILED_FINDING)
    if strict and not accept_unsettled and (open_questions := unsettled(results)):
        stop("\n".join(["Not settled under --strict:", *open_questions]), UNSETTLED_FINDING)
