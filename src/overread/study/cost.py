"""The time and disk that unfinished tasks will take, from a few timed passes on this machine."""

import time
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from overread.evidence.reading import SharedTrunk
from overread.explain.prepare import batch_size_for
from overread.models.inference import inference_copy
from overread.runfolder.jobs import Task, stages
from overread.study.fit.cohorts import Cohort
from overread.study.fit.train import train
from overread.study.fit.views import Views

TRAINING_STEP, PENALISED_STEP = 3.5, 8  # in forward passes of the same links


@dataclass
class Cost:
    runs_to_train: int = 0
    seconds: float = 0
    disk_bytes: float = 0


def estimate_cost(tasks: list[Task], device: torch.device) -> Cost:
    """It assumes that no run stops early, and counts a half-trained run whole."""
    cost, scratch = Cost(), 0.0
    timings: dict[str, list[float]] = {}
    trunks: dict[object, SharedTrunk] = {}

    def timed(layers: str, chain: nn.Sequential, example: Tensor) -> list[float]:
        if layers not in timings:
            timings[layers] = _seconds_per_film(chain, example.to(device))
        return timings[layers]

    for call in (call for calls in stages(tasks) for call in calls):
        firsts, task = [getattr(each.arguments[0], "model", each.arguments[0]) for each in call], call[0]
        cost.disk_bytes += sum(each.disk for each in call)
        if task.job is train:
            _, films, validation, masks, seed, _ = task.arguments
            cohort = Cohort(
                firsts, Views(firsts[0], films, validation, masks, seed, device), task.store.scratch_bytes
            )
            links = timed(firsts[0].blueprint.arch, cohort.chain, firsts[0].blueprint.example())
            cost.runs_to_train += len(call)
            cost.seconds += _training_seconds(cohort, links)
            cost.disk_bytes += (
                2 * len(call) * sum(p.nbytes for p in cohort.chain.parameters())
            )  # and corrected
            scratch = max(scratch, _scratch_bytes(cohort))
        elif task.passes:
            layers, cuts = firsts[0].layers, [0] * len(firsts[0].parts)
            if task.job.together or layers not in timings:
                if (kinds := (layers, frozenset(each.origin.depth for each in firsts))) not in trunks:
                    trunks[kinds] = SharedTrunk(firsts, device)
                timed(layers, trunks[kinds].chain, firsts[0].blueprint.example())
            if task.job.together:  # the shared trunk once, then each tail
                cuts = [trunks[kinds].cuts[each.origin.depth] for each in firsts for _ in each.parts]
            cost.seconds += task.passes * (
                sum(timings[layers][: max(cuts)]) + sum(sum(timings[layers][cut:]) for cut in cuts)
            )
    cost.disk_bytes += scratch
    return cost


def _views(cohort: Cohort) -> list[int]:
    longest = max((run.recipe for run in cohort.runs), key=lambda recipe: recipe.epochs)
    return [longest.view_in(epoch) for epoch in range(longest.epochs)]


def _training_seconds(cohort: Cohort, links: list[float]) -> float:
    views, films, checks = _views(cohort), len(cohort.views.training), len(cohort.views.validation)
    made = len(set(views)) + sum(view >= cohort.views_kept for view in views[len(set(views)) :])
    seconds = sum(links[: max(cohort.banked.values())]) * (made * films + checks)
    for run, cut in cohort.banked.items():
        step = PENALISED_STEP if run.remedy.penalised else TRAINING_STEP
        seconds += sum(links[cut:]) * run.recipe.epochs * (step * films + checks)
    return seconds


def _scratch_bytes(cohort: Cohort) -> int:
    checkpoints = 4 * sum(p.nbytes for cut in cohort.cuts.values() for p in cohort.chain[cut:].parameters())
    return cohort.bank_bytes(min(cohort.views_kept + 1, len(set(_views(cohort))))) + checkpoints


@torch.no_grad()
def _seconds_per_film(chain: nn.Sequential, example: Tensor) -> list[float]:
    """For each link of the chain."""
    inputs, seconds = example.repeat(min(64, max(1, batch_size_for(example) // 2)), 1, 1, 1), []
    for link in chain:
        fast, _ = inference_copy(link, inputs[:1])
        fast(inputs.clone()).sum().item()  # the first pass sets up kernels
        start = time.perf_counter()
        inputs = fast(inputs)
        inputs.sum().item()  # waits for a GPU
        seconds.append((time.perf_counter() - start) / len(inputs))
    return seconds
