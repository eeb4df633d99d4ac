"""A study from start to finish."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from overread.data.sources import list_films
from overread.errors import InputError
from overread.progress import say
from overread.study.abilities import methods_of
from overread.study.admission import admit, confirm_predictions
from overread.study.attribute import attribute
from overread.study.blinding import blinded_cases
from overread.study.cluster import Cluster, Job
from overread.study.cohorts import testing_cohorts, training_cohorts
from overread.study.context import Study
from overread.study.estimate import Cost, estimate_cost, require_room
from overread.study.evaluate import evaluate, unevaluated
from overread.study.external import external_study, list_external
from overread.study.films import arrange, decoded, drop_other_pixels, pixels_key
from overread.study.folder import RunFolder
from overread.study.gallery import Gallery
from overread.study.gallery_probes import probe_panels
from overread.study.given_models import GivenModel, as_runs
from overread.study.grid import Run
from overread.study.lung_masks import masks_of_tests, masks_of_training
from overread.study.probe import probe, probe_of
from overread.study.quality import judged_runs, quality_of
from overread.study.reproductions import paper_of, require_comparable
from overread.study.results import gather_results
from overread.study.spec import ModelSettings, SourceSettings, Spec
from overread.study.store import atomically, remove
from overread.study.tables import write_tables
from overread.study.train import join_members, train, untrained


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
    known = decoded(listed, spec, folder.store)[0] if pixels_key(listed, spec) in folder.store else listed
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


def run_study(
    study: Study, expect: Path | None = None, cluster: Cluster | None = None, **extras: Any
) -> None:
    """Runs a planned study, in a folder that the caller holds. `extras` go into the results as they are."""
    folder = study.folder
    readable, pixels_file = decoded(study.listed, study.spec, folder.store)
    films = arrange(readable, study.spec.data, study.films.audit_seen)
    study = replace(study, films=films, pixels_file=pixels_file)
    external = external_study(study)
    drop_other_pixels(folder.store, [each.pixels_file for each in (study, external) if each])
    extras = {
        "synthetic": False,
        "reproduces": paper_of(study.spec),
        "expected": expect and confirm_predictions(study, expect),
    } | extras
    lungs = masks_of_tests(study)
    if study.given:
        admit(study, confirmed=expect is not None)
    _run_jobs(study, external, cluster.run if cluster else _in_process)

    probed = probe_of(study, lungs)
    results, gallery = gather_results(study, lungs, probed, external), Gallery(study, lungs)
    results["gallery"] = gallery.panels() | probe_panels(gallery, probed, results["candidates"])
    results["blinded"] = blinded_cases(gallery)
    folder.withdraw_results()
    with atomically(folder.pictures) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **gallery.pictures)
    write_tables(study, lungs, probed, external)
    if not study.given:
        _publish_weights(study)
    folder.write_results(results | extras)
    remove(folder.scratch / "banks")


def _in_process(job: Job, study: Study, batches: list[list[Run]]) -> None:
    for runs in batches:
        job(study, runs)


def _run_jobs(
    study: Study, external: Study | None, dispatch: Callable[[Job, Study, list[list[Run]]], None]
) -> None:
    """The jobs of one stage are independent of one another."""
    for run in untrained(study):
        if run.trains_with_masks:
            masks_of_training(study, run)  # here, so that no two workers make them at once
    dispatch(train, study, training_cohorts(untrained(study)))
    join_members(study)
    for tested in filter(None, (study, external)):
        dispatch(evaluate, tested, testing_cohorts(unevaluated(tested)))
    say("Tested every run.")
    if study.mask_source.exists and study.spec.probe.pairs:
        dispatch(probe, study, testing_cohorts(study.runs))
        say("Probed every run.")
    dispatch(_explain, study, [[run] for run in study.runs])
    say("Explained every run.")


def _explain(study: Study, runs: list[Run]) -> None:
    judged = {run for candidate in study.candidates for run in judged_runs(study, candidate)}
    for run in runs:
        for method in methods_of(study, run):
            if method != "grad_cam":
                attribute(study, run, method)
            if run in judged:
                quality_of(study, run, method)


def _publish_weights(study: Study) -> None:
    """Names for this study's weights. Those of earlier settings stay with their jobs."""
    weights = study.folder.weights
    weights.mkdir(exist_ok=True)
    for earlier in weights.glob("*-seed*.safetensors"):
        if earlier.stat().st_nlink > 1:
            earlier.unlink()
    for run in study.runs:
        with atomically(weights / f"{run.name}.safetensors") as draft:
            try:
                os.link(study.weights_of(run), draft)
            except OSError:  # a file system without hard links
                shutil.copyfile(study.weights_of(run), draft)
