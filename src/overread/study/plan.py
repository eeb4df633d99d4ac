"""What a study will do and cost. Every check that needs no long work comes first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from overread.data.listing import Listing
from overread.data.sources import list_films
from overread.errors import InputError
from overread.models.weights import Provenance
from overread.progress import say
from overread.study.cluster import Cluster
from overread.study.context import Study
from overread.study.cost import Cost, decoding_bytes, estimate_cost, require_room
from overread.study.decoding import decoded, is_decoded
from overread.study.external import list_external
from overread.study.films import arrange, were_seen
from overread.study.first_release import record_pixels
from overread.study.folder import RunFolder
from overread.study.given_models import GivenModel, as_runs
from overread.study.reproductions import require_comparable
from overread.study.spec import ExternalSettings, ModelSettings, Spec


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
    dry_run: bool = False,
) -> Study:
    """Checks the inputs, decodes the films, and says what the study will do and cost.

    A dry run decodes and writes nothing.
    With `given` models it is an audit: the same study, with nothing to train.
    """
    if not given and spec.model != ModelSettings():
        raise InputError(
            "The [model] settings describe a model to audit. A study makes its own, so remove them."
        )
    if given and spec.remedy != ["none"]:
        raise InputError("A remedy is a way to train, so it belongs to `overread study`.")
    if sources.external is None and spec.external != ExternalSettings():
        raise InputError("The [external] settings describe an external test set. Give it with --external.")
    seen = None
    if records := [each.provenance for each in given]:
        files, pictures = zip(*((each.seen, each.pictures) for each in records), strict=True)
        seen = Provenance(frozenset().union(*files), frozenset().union(*pictures))
    listed = list_films(sources.data, spec.data)
    films = arrange(listed, spec.data, seen)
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
        feeding_assumed=any(each.blueprint is None for each in given),
    )
    require_comparable(study)
    study.mask_source.require_any(films.test, "test")
    if study.trained_with_masks:
        study.mask_source.require_any(films.train, "training")

    # Decoding finds unreadable films and copies, which move the split.
    if not dry_run:
        require_room(study, decoding_bytes(study))
        record_pixels(folder.store)
    if not dry_run or is_decoded(listed, spec, folder.store):
        readable, pixels_file = decoded(listed, spec, folder.store)
        # Weights without pictures know their films only while those are the very files.
        known = all(each.pictures or were_seen(readable.table, each).any() for each in records)
        films = arrange(readable, spec.data, seen)
        study = replace(study, films=films, pixels_file=pixels_file, knows_training_films=known)
    cost = estimate_cost(study)
    require_room(study, cost.disk_bytes)
    _announce(study, cost)
    return study


def announce_reading(listing: Listing, classes: tuple[str, ...], name_positive: bool = True) -> None:
    positive = f" The positive class is {classes[1]}." if name_positive and len(classes) == 2 else ""
    say(f"Read {len(listing.table):,} films of {', '.join(classes)}.{positive}")
    for reason, count in listing.left_out.items():
        say(f"Left out {count:,}: {reason}.")
    if listing.patient_rule:
        patients = listing.table["patient"]
        say(f"Found {patients[patients != ''].nunique():,} patients, from {listing.patient_rule}.")
    if "content" not in listing.table:
        say("Decoding may leave out more: unreadable films, odd ones and copies.")


def _announce(study: Study, cost: Cost) -> None:
    films = study.films
    announce_reading(films.listing, films.classes)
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
