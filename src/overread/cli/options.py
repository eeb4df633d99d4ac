"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DATA_HELP = "Class folders, a table of paths and labels, a known collection's root, mnist or pneumoniamnist."
Data = Annotated[Path, Argument(help=DATA_HELP)]
Out = Annotated[Path, Option(help="The run folder. Repeating a command resumes it.")]
Finished = Annotated[Path, Argument(help="A finished run folder.")]
Arch = Annotated[str | None, Option(help="Architectures, between commas, such as resnet50.")]
Seeds = Annotated[int | None, Option(help="Runs of each architecture and depth.")]
Masks = Annotated[Path | None, Option(help="Your own masks, as <stem>.png or <stem>_mask.png.")]
External = Annotated[
    Path | None, Option(help="A second test set, from elsewhere, in any form that DATA takes.")
]
Strict = Annotated[
    bool,
    Option("--strict", help="Exit with status 3 if a finding fails, or 4 if a deciding one is unsettled."),
]
AcceptUnsettled = Annotated[
    bool, Option("--accept-unsettled", help="Under --strict, stop only for a failure.")
]
Config = Annotated[Path | None, Option(help="A TOML file of settings, laid over the preset.")]
ShowFilms = Annotated[
    bool, Option("--show-films", help="Do not blur pictures, nor paint out their lettering.")
]
Ray = Annotated[str | None, Option(help="Run the jobs on Ray: local, or a cluster's address.")]
DryRun = Annotated[bool, Option("--dry-run", help="Stop after the estimate of time and disk.")]


def _data_flags(
    positive: Annotated[
        str | None, Option(help="The class that is the finding, if its name does not say.")
    ] = None,
    finding: Annotated[
        str | None, Option(help="One finding of a table that labels several, such as Edema.")
    ] = None,
    uncertain: Annotated[str | None, Option(help="drop (the default), negative or positive.")] = None,
    blank: Annotated[str | None, Option(help="drop (the default), negative or positive.")] = None,
    views: Annotated[str | None, Option(help="frontal (the default), PA, AP or all.")] = None,
    column: Annotated[
        list[str] | None, Option(help="A table's name for a column, as in label=Diagnosis.")
    ] = None,
    label_pattern: Annotated[
        str | None, Option(help="A regular expression for the label in each path of a folder.")
    ] = None,
    patient_pattern: Annotated[
        str | None, Option(help="A regular expression for the patient in each path.")
    ] = None,
    one_film_per_patient: Annotated[
        bool,
        Option("--one-film-per-patient", help="Each film that names no patient is a patient of its own."),
    ] = False,
    skip_unreadable: Annotated[
        bool, Option("--skip-unreadable", help="Leave out files that cannot be read.")
    ] = False,
    assignments: Annotated[
        list[str] | None, Option("--set", help="Any setting, as in training.epochs=5.")
    ] = None,
) -> dict[str, Any]:
    from overread.study.spec import merge, nested, parse_assignments

    named = {"positive": positive, "finding": finding, "uncertain": uncertain, "blank": blank, "views": views}
    named |= {f"columns.{each.partition('=')[0]}": each.partition("=")[2] for each in column or []}
    data: dict[str, Any] = {f"data.{key}": value for key, value in named.items()}
    data |= {"data.label_pattern": label_pattern, "data.patient_pattern": patient_pattern}
    data |= {
        "data.skip_unreadable": skip_unreadable or None,
        "data.one_film_per_patient": one_film_per_patient or None,
    }
    return merge(parse_assignments(assignments or []), nested(data))


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options for reading data, which reach it as the settings `flags`."""
    shared = inspect.signature(_data_flags).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "flags"]

    @functools.wraps(command)
    def with_flags(**options: Any) -> None:
        flags = _data_flags(**{name: options.pop(name) for name in shared})
        command(flags, **options)

    parameters = [*own, *shared.values()]
    with_flags.__dict__["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags
