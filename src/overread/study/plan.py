"""What a study will do and cost, with every check that needs no long work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from overread.data.sources import list_films
from overread.errors import InputError
from overread.progress import say
from overread.study.cluster import Cluster
from overread.study.context import Study
from overread.study.cost import Cost, estimate_cost, require_room
from overread.study.external import list_external
from overread.study.films import arrange, decoded, is_decoded
from overread.study.folder import RunFolder
from overread.study.given_models import GivenModel, as_runs
from overread.study.reproductions import require_comparable
from overread.study.spec import ModelSettings, SourceSettings, Spec


@dataclass(frozen=True)
class Sources:
    data: Path
    masks: Path | None = None
    external: Path | None = None


def plan_study(
    spec: Spec,
    sources: Sources,
    folder: RunFolder,
    given: Sequence[GivenModel] = (),
    cluster: Cluster | None = None,
) -> Study:
    """Checks the inputs and says what the study will do and cost. It writes nothing.

    With `given` models it is an audit: the same study, with nothing to train.
    """
    if not given and spec.model != ModelSettings():
        raise InputError(
            "The [model] settings describe a model to audit. A study makes its own, so remove them."
        )
    if given and spec.remedy != ["none"]:
        raise InputError("A remedy is a way to train, so it belongs to `overread study`.")
    if sources.external is None and spec.external != SourceSettings():
        raise InputError("The [external] settings describe an external test set. Give it with --external.")
    seen = frozenset[str]().union(*(each.seen for each in given)) if given else None
    listed = list_films(sources.data, spec.data)
    # Decoding finds unreadable films and near duplicates, which move the split. Once known, they count.
    known = listed
    if is_decoded(listed, spec, folder.store):
        known, _ = decoded(listed, spec, folder.store)
    films = arrange(known, spec.data, seen)
    external = list_external(sources.external, spec, films.classes) if sources.external else None
    study = Study(
        spec,
        listed,
        films,
        folder,
        sources.masks,
        external,
        cluster.device if cluster else None,
        given=as_runs(given, spec, films.classes),
    )
    require_comparable(study)
    study.mask_source.require_any(films.test, "test")
    if any(run.trains_with_masks for run in study.runs):
        study.mask_source.require_any(films.train, "training")
    cost = estimate_cost(study)
    require_room(study, cost)
    _announce(study, cost)
    return study


def _announce(study: Study, cost: Cost) -> None:
    films = study.films
    positive = f" The positive class is {films.classes[1]}." if len(films.classes) == 2 else ""
    say(f"Read {len(films.listing.table):,} films of {', '.join(films.classes)}.{positive}")
    for reason, count in films.listing.left_out.items():
        say(f"Left out {count:,}: {reason}.")
    trained = max(len(films.training(run.recipe.films)) for run in study.runs) * (not study.given)
    say(f"Using {trained:,} to train, {len(films.validation):,} to validate and {len(films.test):,} to test.")
    work = (
        f"{len(study.runs)} to audit"
        if study.given
        else f"{cost.runs_to_train} of {len(study.parts)} runs to train"
    )
    minutes = max(1, round(cost.seconds / 60))
    duration = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} hours"
    where = (
        f"on Ray ({study.job_device}). This machine's CPU alone would take"
        if study.workers_device
        else f"on {study.job_device}:"
    )
    say(f"{work} {where} about {duration} and {cost.disk_bytes / 1e9:.1f} GB of disk.")
