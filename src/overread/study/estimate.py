"""The time and disk that a study's unfinished jobs will take, from a few timed passes on this machine."""

import shutil
import time
from dataclasses import dataclass

import torch

from overread.errors import InputError
from overread.explain.prepare import batch_size_for
from overread.models.inference import inference_copy
from overread.study.abilities import methods_of
from overread.study.attribute import attribution_key
from overread.study.cohorts import Cohort, cohorts_of
from overread.study.context import Study
from overread.study.evaluate import evaluation_cut, unevaluated
from overread.study.films import pixels_key
from overread.study.grid import Run
from overread.study.quality import judged_runs, quality_key
from overread.study.spec import Method
from overread.study.train import untrained

# Costs in forward passes of the same links.
TRAINING_STEP, GRADIENT, SHAP_PAIR = 3.5, 2.3, 1.5
MISREAD = 1.15  # a misread film is explained for two classes


@dataclass
class Cost:
    runs_to_train: int
    seconds: float = 0
    disk_bytes: float = 0


def estimate_cost(study: Study) -> Cost:
    """It assumes that no run stops early, and counts a half-trained run whole."""
    to_train, to_evaluate = untrained(study), unevaluated(study)
    explaining = {run: _explaining_passes(study, run) for run in study.runs}
    cost, scratch = Cost(len(to_train)), 0.0
    if pixels_key(study.listed, study.spec) not in study.store:
        cost.disk_bytes += len(study.listed.table) * study.spec.data.image_size**2
    timings: dict[str, list[float]] = {}
    for cohort in cohorts_of(study, [run for run in study.runs if run in to_evaluate or explaining[run]]):
        if (arch := cohort.runs[0].blueprint.arch) not in timings:
            timings[arch] = _seconds_per_film(cohort)
        links, tests, checks = timings[arch], len(study.films.test), len(study.films.validation)
        if training := [run for run in cohort.runs if run in to_train and not study.given]:
            views = [run.recipe.view_in(epoch) for run in training for epoch in range(run.recipe.epochs)]
            made = len(set(views)) + sum(
                view >= cohort.views_kept for view in views[len(set(views)) :]
            ) // len(training)
            cost.seconds += sum(links[: max(cohort.cuts.values())]) * (
                made * len(cohort.films) + checks + tests
            )
            checkpoints = 4 * sum(
                p.nbytes for run in training for p in cohort.chain[cohort.cuts[run] :].parameters()
            )
            scratch = max(
                scratch, cohort.bank_bytes(min(cohort.views_kept + 1, len(set(views)))) + checkpoints
            )
        for run in cohort.runs:
            if run in training:
                cost.seconds += (
                    sum(links[cohort.cuts[run] :])
                    * run.recipe.epochs
                    * (TRAINING_STEP * len(cohort.films) + checks)
                )
                maps = len(study.explained) * len(set(methods_of(study, run)) - {"grad_cam"})
                cost.disk_bytes += (
                    sum(p.nbytes for p in cohort.chain.parameters())
                    + 8 * MISREAD * maps * run.blueprint.image_size**2
                )
            cost.seconds += (
                sum(links[evaluation_cut(cohort, run) :]) * tests * (run in to_evaluate)
                + sum(links) * explaining[run]
            )
    cost.disk_bytes += scratch
    return cost


def require_room(study: Study, cost: Cost) -> None:
    root = study.folder.root.resolve()
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if cost.disk_bytes > free:
        raise InputError(
            f"The study needs about {cost.disk_bytes / 1e9:.1f} GB, and {study.folder.root} has "
            f"{free / 1e9:.1f}. Free some, or use another --out."
        )


def _explaining_passes(study: Study, run: Run) -> float:
    settings, passes = study.spec.explain, 0.0
    per_map: dict[Method, float] = {
        "deep_shap": 2 + SHAP_PAIR * settings.backgrounds,
        "gradient_shap": 1 + GRADIENT * settings.samples,
        "integrated_gradients": 1 + GRADIENT * settings.steps,
    }
    judged = any(run in judged_runs(study, candidate) for candidate in study.candidates)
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
