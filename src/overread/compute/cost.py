"""The time and disk that unfinished tasks will take, from a few timed passes on this machine."""

import functools
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from overread.evidence.batch_runner import SharedTrunk
from overread.evidence.exam import Exam
from overread.films.masks import find_lungs
from overread.lungs.segment import segment_lungs
from overread.models.inference import inference_copy
from overread.runfolder.jobs import Task, stages
from overread.runtime import Runtime
from overread.training.cohorts import Cohort
from overread.training.depthwise import FastDepthwise
from overread.training.jobs import train
from overread.training.views import Views

PENALISED_STEP = 2.3  # in plain steps
# Work that runs no model is counted in yardsticks. An edit is of a film of 224 pixels.
EDIT = 0.5
AUGMENTING = 0.3
SCRAMBLING = 0.9
DECODING = 0.3
DECODING_A_MEGAPIXEL = 1.5
FINISHING = 600
FINISHING_A_CANDIDATE = 300
MEASURING_A_FILM = 0.1


@dataclass
class Cost:
    runs_to_train: int = 0
    seconds: float = 0
    further_seconds: float = 0  # if no shortcut shows
    disk_bytes: float = 0


def estimate_cost(tasks: list[Task], runtime: Runtime, side: int) -> Cost:
    """It assumes that no run stops early, and counts a half-trained run whole."""
    cost = Cost()
    scratch = 0.0
    timings: dict[str, list[float]] = {}
    trunks: dict[object, SharedTrunk] = {}

    def timed(layers: str, chain: nn.Sequential, example: Tensor) -> list[float]:
        if layers not in timings:
            timings[layers] = _seconds_per_film(chain, example.to(runtime.device), runtime)
        return timings[layers]

    for call in (call for calls in stages(tasks) for call in calls):
        firsts = [getattr(each.arguments[0], "model", each.arguments[0]) for each in call]
        firsts = [getattr(each, "head", None) or each for each in firsts]
        task = call[0]
        cost.disk_bytes += sum(each.disk for each in call)
        an_edit = _yardstick() * EDIT * (side / 224) ** 2
        cost.seconds += task.edits * an_edit
        if task.job is find_lungs and task.arguments[1].files is None:
            cost.seconds += _yardstick() * len(task.arguments[0])
        if task.job is train:
            _, films, validation, masks, seed, _ = task.arguments
            cohort = Cohort(
                firsts, Views(firsts[0], films, validation, masks, seed, runtime), task.store.scratch_bytes
            )
            links = timed(firsts[0].blueprint.arch, cohort.chain, firsts[0].blueprint.example())
            cost.runs_to_train += len(call)
            cost.seconds += _training_seconds(cohort, links)
            cost.disk_bytes += (
                2 * len(call) * sum(p.nbytes for p in cohort.chain.parameters())
            )  # and corrected
            scratch = max(scratch, _scratch_bytes(cohort))
        elif task.passes:
            layers = firsts[0].layers
            cuts = [0] * len(firsts[0].parts)
            if task.job.together or layers not in timings:
                kinds = (layers, frozenset(each.origin.depth for each in firsts))
                if kinds not in trunks:
                    trunks[kinds] = SharedTrunk(firsts, runtime.device)
                timed(layers, trunks[kinds].chain, firsts[0].config.input.example())
            if task.job.together:  # the shared trunk once, then each tail
                cuts = [trunks[kinds].cuts[each.origin.depth] for each in firsts for _ in each.parts]
            a_pass = sum(timings[layers][: max(cuts)]) + sum(sum(timings[layers][cut:]) for cut in cuts)
            cost.seconds += task.passes * a_pass
            cost.further_seconds += task.further * (a_pass + an_edit)
    cost.disk_bytes += scratch
    return cost


def _views(cohort: Cohort) -> list[int]:
    longest = max((run.recipe for run in cohort.runs), key=lambda recipe: recipe.epochs)
    return [longest.view_in(epoch) for epoch in range(longest.epochs)]


def _training_seconds(cohort: Cohort, links: list[float]) -> float:
    views = _views(cohort)
    films = len(cohort.views.training)
    checks = len(cohort.views.validation)
    made = len(set(views)) + sum(view >= cohort.views_kept for view in views[len(set(views)) :])
    per_pixel = _yardstick() * (cohort.runs[0].blueprint.image_size / 224) ** 2
    seconds = sum(links[: max(cohort.banked.values())]) * checks
    if any(cohort.banked.values()):
        seconds += (_banking_seconds(cohort) + AUGMENTING * per_pixel) * made * films
    steps: dict[tuple[int, int], float] = {}
    for run, cut in cohort.banked.items():
        recipe = run.recipe
        drawings = 2 if run.remedy.paired else 1
        kind = (cohort.cuts[run], recipe.batch_size)
        if kind not in steps:
            steps[kind] = _step_seconds(
                cohort, cohort.cuts[run], drawings * recipe.batch_size, bool(recipe.bfloat16)
            )
        step = sum(links[cut : cohort.cuts[run]]) + steps[kind] * (
            PENALISED_STEP if run.remedy.penalised else 1
        )
        if not cut:
            step += (SCRAMBLING if run.remedy.paired else AUGMENTING) * per_pixel
        shown = drawings * (recipe.steps * recipe.batch_size if recipe.steps else recipe.epochs * films)
        seconds += step * shown + sum(links[cut:]) * recipe.epochs * checks
    return seconds


def _banking_seconds(cohort: Cohort) -> float:
    """For one training film to go through the trunk, at the precision of training."""
    example = cohort.trunk.examples[0]
    inputs = torch.cat([example] * min(8, cohort.views.runtime.batch_size(example)))
    cut = max(cohort.banked.values())

    with cohort.views.training_precision():
        return _seconds_of(lambda: cohort.trunk.features(inputs, {cut})[cut]) / len(inputs)


def _step_seconds(cohort: Cohort, cut: int, batch_size: int, bfloat16: bool) -> float:
    """For one film to go forward and back through the links that train."""
    if not any(each.requires_grad for each in cohort.chain[cut:].parameters()):  # as in an SVM
        return 0
    count = min(batch_size, max(2, cohort.views.runtime.batch_size(cohort.trunk.examples[0])))
    inputs = torch.cat([cohort.trunk.examples[cut]] * count)
    tail = cohort.chain[cut:].to(memory_format=torch.channels_last).train()

    def step() -> Tensor:
        with cohort.views.runtime.training_precision(bfloat16), FastDepthwise():
            total = tail(inputs.clone()).sum()
        total.backward()
        return total

    return _seconds_of(step) / count


def _seconds_of(work: Callable[[], Tensor]) -> float:
    """The shorter of two runs, as the first sets up kernels. Reading the result waits for a GPU."""
    return min(timeit.repeat(lambda: work().sum().item(), number=1, repeat=2))


def _scratch_bytes(cohort: Cohort) -> int:
    checkpoints = 4 * sum(p.nbytes for cut in cohort.cuts.values() for p in cohort.chain[cut:].parameters())
    return cohort.bank_bytes(min(cohort.views_kept + 1, len(set(_views(cohort))))) + checkpoints


@torch.no_grad()
def _seconds_per_film(chain: nn.Sequential, example: Tensor, runtime: Runtime) -> list[float]:
    """For each link of the chain."""
    inputs = example.repeat(min(64, runtime.batch_size(example)), 1, 1, 1)
    seconds = []
    for link in chain:
        fast, _ = inference_copy(link, inputs[:1])
        fast(inputs.clone()).sum().item()  # the first pass sets up kernels
        start = time.perf_counter()
        inputs = fast(inputs)
        inputs.sum().item()  # waits for a GPU
        seconds.append((time.perf_counter() - start) / len(inputs))
    return seconds


def finishing_seconds(exam: Exam) -> float:
    """For the checks on the data, the intervals, the pictures and the report."""
    per_film = len(exam.films) * sum(len(each.repeats) for each in exam.candidates)
    return _yardstick() * (
        FINISHING + FINISHING_A_CANDIDATE * len(exam.candidates) + MEASURING_A_FILM * per_film
    )


def decoding_seconds(tasks: list[Task]) -> float:
    """Only a dry run has any left."""
    tables = [task.arguments[0].table.reindex(columns=["width", "height"]).astype(float) for task in tasks]
    return _yardstick() * sum(
        DECODING * len(each) + DECODING_A_MEGAPIXEL * each.prod(axis=1).sum() / 1e6 for each in tables
    )


@functools.cache
def _yardstick() -> float:
    """The seconds that this machine's processor takes to find one film's lungs."""
    films = torch.rand(16, 1, 128, 128, generator=torch.Generator().manual_seed(0))
    return min(timeit.repeat(lambda: segment_lungs(films), number=1, repeat=3)) / len(films)
