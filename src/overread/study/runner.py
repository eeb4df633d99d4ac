"""A study from start to finish."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from overread.data.sources import list_films
from overread.errors import InputError
from overread.progress import say, track
from overread.study.abilities import methods_of
from overread.study.admission import admit, confirm_predictions
from overread.study.attribute import attribute
from overread.study.context import Study
from overread.study.estimate import Cost, estimate_cost, require_room
from overread.study.evaluate import evaluate_all
from overread.study.films import arrange, decoded, pixels_key
from overread.study.folder import RunFolder
from overread.study.gallery import Gallery
from overread.study.given_models import GivenModel, as_runs
from overread.study.lung_masks import given_masks, lung_masks
from overread.study.results import gather_results
from overread.study.spec import ModelSettings, Spec
from overread.study.store import atomically, remove
from overread.study.tables import write_tables
from overread.study.train import train_all


def plan_study(
    spec: Spec, data: Path, folder: RunFolder, masks: Path | None, given: Sequence[GivenModel] = ()
) -> Study:
    """Checks the inputs and says what the study will do and cost. It writes nothing.

    With `given` models it is an audit: the same study, with nothing to train.
    """
    if not given and spec.model != ModelSettings():
        raise InputError(
            "The [model] settings describe a model to audit. A study makes its own, so remove them."
        )
    seen = frozenset[str]().union(*(each.seen for each in given)) if given else None
    listed = list_films(data, spec.data)
    # Decoding finds unreadable films and near duplicates, which move the split. Once known, they count.
    known = decoded(listed, spec, folder.store)[0] if pixels_key(listed, spec) in folder.store else listed
    films = arrange(known, spec.data, seen)
    study = Study(spec, listed, films, folder, masks, given=as_runs(given, spec, films.classes))
    given_masks(study)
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
        else f"{cost.runs_to_train} of {len(study.runs)} runs to train"
    )
    minutes = max(1, round(cost.seconds / 60))
    duration = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} hours"
    say(f"{work} on {study.device.type}: about {duration} and {cost.disk_bytes / 1e9:.1f} GB of disk.")


def run_study(study: Study, expect: Path | None = None, **extras: Any) -> None:
    """Runs a planned study, in a folder that the caller holds. `extras` go into the results as they are."""
    folder = study.folder
    readable, pixels = decoded(study.listed, study.spec, folder.store)
    study = replace(study, films=arrange(readable, study.spec.data, study.films.audit_seen), pixels=pixels)
    extras = {
        "synthetic": False,
        "reproduces": None,
        "expected": expect and confirm_predictions(study, expect),
    } | extras
    lungs = lung_masks(study)
    if study.given:
        admit(study, confirmed=expect is not None)
    else:
        train_all(study)
    evaluate_all(study)
    say("Tested every run.")
    for run in track(study.runs, "Explaining"):
        for method in methods_of(study, run):
            if method != "grad_cam":
                attribute(study, run, method)
    say("Explained every run.")

    results, gallery = gather_results(study, lungs), Gallery(study, lungs)
    results["gallery"] = gallery.panels()
    folder.withdraw_results()
    with atomically(folder.pictures) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **gallery.pictures)
    write_tables(study, lungs)
    if not study.given:
        _publish_weights(study)
    folder.write_results(results | extras)
    remove(folder.scratch / "banks")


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
