"""The time and disk that a study's unfinished jobs will take, from a few timed passes on this machine."""

import shutil
import time
from dataclasses import dataclass

import torch

from overread.errors import InputError
from overread.explain.prepare import batch_size_for
from overread.measures.duplicates import SIDE
from overread.models.inference import inference_copy
from overread.study.abilities import methods_of
from overread.study.attribute import attribution_key
from overread.study.cohorts import Cohort, testing_cohorts, training_cohorts
from overread.study.context import Study
from overread.study.decoding import pixels_key
from overread.study.evaluate import unevaluated
from overread.study.films import count_of
from overread.study.grid import Run
from overread.study.probe import DETAIL_EDITS, unprobed
from overread.study.quality import is_judged, quality_key
from overread.study.spec import Method
from overread.study.tails import testing_cut
from overread.study.train import untrained

# Costs in forward passes of the same links.
TRAINING_STEP, PENALISED_STEP, GRADIENT, SHAP_PAIR = 3.5, 8, 2.3, 1.5
MISREAD = 1.15  # a misread film is explained for two classes


@dataclass
class Cost:
    runs_to_train: int
    seconds: float = 0
    disk_bytes: float = 0


def estimate_cost(study: Study) -> Cost:
    """It assumes that no run stops early, and counts a half-trained run whole."""
    to_train = [] if study.given else untrained(study)
    cost, scratch = Cost(len(to_train)), 0.0
    cost.disk_bytes += decoding_bytes(study)
    timings: dict[str, list[float]] = {}

    def timed(runs: list[Run]) -> tuple[Cohort, list[float]]:
        cohort, arch = Cohort(study, runs), runs[0].parts[0].blueprint.arch
        if arch not in timings:
            timings[arch] = _seconds_per_film(cohort)
        return cohort, timings[arch]

    for cohort, links in map(timed, training_cohorts(to_train)):
        cost.seconds += _training_seconds(cohort, links)
        cost.disk_bytes += sum(1 + study.offsets(run).any() for run in cohort.runs) * sum(
            p.nbytes for p in cohort.chain.parameters()
        )
        scratch = max(scratch, _scratch_bytes(cohort))
    readings = ((unevaluated(study), _films_tested(study)), (unprobed(study), _films_probed(study)))
    to_read = [run for run in study.runs if any(run in runs for runs, _ in readings)]
    for cohort, links in map(timed, testing_cohorts(to_read)):
        cost.seconds += sum(films * _reading_seconds(cohort, links, runs) for runs, films in readings)
    for run in study.runs:
        if passes := _explaining_passes(study, run):
            cost.seconds += (
                passes * len(run.parts) * sum(timings.get(run.parts[0].blueprint.arch) or timed([run])[1])
            )
            maps = len(study.explained) * len(set(methods_of(study, run)) - {"grad_cam"})
            cost.disk_bytes += 8 * MISREAD * maps * run.blueprint.image_size**2
    cost.disk_bytes += scratch
    return cost


def decoding_bytes(study: Study) -> int:
    """For the films that are not decoded yet, and their thumbnails."""
    listings = [
        each
        for each in (study.listed, study.external)
        if each and pixels_key(each, study.spec) not in study.store
    ]
    return sum(
        len(each.table) * (study.spec.data.image_size**2 + each.chest_films * SIDE**2) for each in listings
    )


def _views(cohort: Cohort) -> list[int]:
    longest = max((run.recipe for run in cohort.runs), key=lambda recipe: recipe.epochs)
    return [longest.view_in(epoch) for epoch in range(longest.epochs)]


def _training_seconds(cohort: Cohort, links: list[float]) -> float:
    views, checks = _views(cohort), len(cohort.study.films.validation)
    made = len(set(views)) + sum(view >= cohort.views_kept for view in views[len(set(views)) :])
    seconds = sum(links[: max(cohort.banked.values())]) * (made * len(cohort.films) + checks)
    for run, cut in cohort.banked.items():
        step = PENALISED_STEP if run.remedy == "rrr" else TRAINING_STEP
        seconds += sum(links[cut:]) * run.recipe.epochs * (step * len(cohort.films) + checks)
    return seconds


def _reading_seconds(cohort: Cohort, links: list[float], among: list[Run]) -> float:
    """For one film: the shared trunk once, then each tail."""
    cuts = [testing_cut(cohort, run) for run in cohort.runs if run in among for _ in run.parts]
    return sum(links[: max(cuts, default=0)]) + sum(sum(links[cut:]) for cut in cuts)


def _scratch_bytes(cohort: Cohort) -> int:
    checkpoints = 4 * sum(p.nbytes for cut in cohort.cuts.values() for p in cohort.chain[cut:].parameters())
    return cohort.bank_bytes(min(cohort.views_kept + 1, len(set(_views(cohort))))) + checkpoints


def _films_tested(study: Study) -> int:
    external = study.external.table.iloc[: count_of(study.spec.external.test_films)] if study.external else []
    return len(study.films.test) + len(external)


def _films_probed(study: Study) -> int:
    """Edited copies, for each run."""
    films, settings = study.films.test, study.spec.probe
    pairs = min(settings.pairs, len(films) - films["target"].value_counts().max())
    return 2 * (pairs + len(DETAIL_EDITS) * min(pairs, settings.detail_pairs))


def require_room(study: Study, disk_bytes: float) -> None:
    root = study.folder.root.resolve()
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if disk_bytes > free:
        raise InputError(
            f"The study needs about {disk_bytes / 1e9:.1f} GB, and {study.folder.root} has "
            f"{free / 1e9:.1f}. Free some, or use another --out."
        )


def _explaining_passes(study: Study, run: Run) -> float:
    settings, passes = study.spec.explain, 0.0
    per_map: dict[Method, float] = {
        "deep_shap": 2 + SHAP_PAIR * settings.backgrounds,
        "gradient_shap": 1 + GRADIENT * settings.samples,
        "integrated_gradients": 1 + GRADIENT * settings.steps,
    }
    judged = is_judged(study, run)
    for method in methods_of(study, run):
        if method != "grad_cam" and attribution_key(study, run, method) not in study.store:
            passes += MISREAD * len(study.explained) * per_map.get(method, 1)
        if judged and quality_key(study, run, method) not in study.store:
            passes += (
                min(settings.quality_films, len(study.explained))
                * (settings.quality_draws + 3)
                * (per_map.get(method, 1) + 3)
            )
    return passes


@torch.no_grad()
def _seconds_per_film(cohort: Cohort) -> list[float]:
    """For each link of the chain."""
    example = cohort.runs[0].blueprint.example().to(cohort.study.device)
    inputs, seconds = example.repeat(min(64, max(1, batch_size_for(example) // 2)), 1, 1, 1), []
    for link in cohort.chain:
        fast, _ = inference_copy(link, inputs[:1])
        fast(inputs.clone()).sum().item()  # the first pass sets up kernels
        start = time.perf_counter()
        inputs = fast(inputs)
        inputs.sum().item()  # waits for a GPU
        seconds.append((time.perf_counter() - start) / len(inputs))
    return seconds
