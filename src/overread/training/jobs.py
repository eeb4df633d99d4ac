"""The jobs that make weights. A cohort trains an epoch at a time, and each run keeps its own checkpoint."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from overread.classifier.classifiers import HISTORY, VALIDATION, WEIGHTS, history_of
from overread.data.splits import FEWEST_PER_CLASS, SEEN_DIGITS
from overread.errors import InputError
from overread.files import atomically, flush, remove
from overread.films.film_set import FilmSet
from overread.films.masks import FEWEST_USABLE, Masks
from overread.measures.operating import balanced_calibration
from overread.models.ensembles import AdpEnsemble, Consensus, VotingEnsemble
from overread.models.hyper import HyperBatchEnsemble
from overread.models.prior import add_to_logits, calibrate_outputs, rescale_logits
from overread.models.stages import as_chain
from overread.models.svm import RbfSvm
from overread.models.weights import load_model, save_model, save_tensors
from overread.progress import say
from overread.runfolder.jobs import Task, job, write_json
from overread.runfolder.results import History
from overread.runtime import ON_CPU, Runtime
from overread.training.banks import Banks
from overread.training.cohorts import Cohort
from overread.training.grid import Run
from overread.training.svm_fit import fit_svm
from overread.training.trainer import Trainer, predict
from overread.training.views import Views


@job("train", version=2, together=True)
def train(
    out: dict[Run, Task],
    films: FilmSet,
    validation: FilmSet,
    masks: Masks | None,
    seed: int,
    runtime: Runtime,
) -> None:
    (first, task), *_ = out.items()
    if masks and masks.usable_share < FEWEST_USABLE:  # as a film with no usable mask is left as it is
        raise InputError(
            f"--remedy {first.remedy.name} needs usable masks for {FEWEST_USABLE:.0%} of the training films, "
            f"and {masks.usable_share:.0%} have one. Give them with --masks."
        )
    views = Views(first, films, validation, masks, seed, runtime)
    if first.blueprint.arch == "svm":
        _fit_svm(views, task)
    else:
        _train(Cohort(list(out), views, task.store.scratch_bytes), out)


def checkpoint_of(task: Task) -> Path:
    return task.store.scratch / "checkpoints" / f"{task.key}.safetensors"


def _train(cohort: Cohort, tasks: dict[Run, Task]) -> None:
    first = tasks[cohort.runs[0]]
    banks = Banks(cohort, first.store.scratch / "banks" / first.key)
    training = {run: _start(cohort, run, checkpoint_of(task)) for run, task in tasks.items()}
    while training:
        epoch = min(trainer.epochs_done for _, trainer in training.values())
        due = {run: trainer for run, (_, trainer) in training.items() if trainer.epochs_done == epoch}
        cuts = {cohort.banked[run] for run in due}
        view = cohort.runs[0].recipe.view_in(epoch)
        validation = banks.examples(None, cuts)
        examples = banks.examples(view, cuts)
        for run, trainer in due.items():
            cut = cohort.banked[run]
            save = partial(_save_checkpoint, trainer, checkpoint_of(tasks[run]))
            trainer.run_epoch(
                examples[cut], validation[cut], f"{run.name}, epoch {epoch + 1} of {run.recipe.epochs}", save
            )
            if trainer.finished:
                _finish(tasks[run], *training.pop(run))
            else:
                save()
        if view >= cohort.views_kept:
            banks.drop(view)
    remove(banks.folder)


def _save_checkpoint(trainer: Trainer, checkpoint: Path) -> None:
    with atomically(checkpoint) as draft:
        save_tensors(trainer.state(), draft)
        flush(draft)


def _start(cohort: Cohort, run: Run, checkpoint: Path) -> tuple[nn.Module, Trainer]:
    model = run.build().to(cohort.views.device)
    if run.remedy.paired:  # a random head would pull each twin its own way
        rescale_logits(model, 0)
    chain = as_chain(model)
    tail = chain[cohort.cuts[run] :] if len(chain) > 1 else model
    tail.to(memory_format=torch.channels_last)
    if cohort.banked[run] < cohort.cuts[run]:
        tail = cohort.trunk.under(tail, cohort.cuts[run])
    trainer = Trainer(tail, run.recipe, run.seed, run.order, cohort.views.runtime)
    if checkpoint.exists():
        trainer.restore({name: tensor.clone() for name, tensor in load_file(checkpoint).items()})
        place = (
            f"in epoch {trainer.epochs_done + 1}" if trainer.steps else f"after epoch {trainer.epochs_done}"
        )
        say(f"Resuming {run.name} {place}.")
    return model, trainer


def _finish(task: Task, model: nn.Module, trainer: Trainer) -> None:
    trainer.model.load_state_dict(trainer.best)
    run, films, validation, *_ = task.arguments
    history = History.model_validate(trainer, from_attributes=True)
    with task.writing() as out:
        _store(
            out,
            run,
            model,
            (films, validation),
            {"logits": trainer.validation_logits} | trainer.activations,
            history,
        )
    checkpoint_of(task).unlink(missing_ok=True)
    loss = trainer.validation_loss[trainer.best_epoch - 1]
    say(f"Trained {run.name}: validation loss {loss:.3f} at epoch {trainer.best_epoch}.")


def _fit_svm(views: Views, task: Task) -> None:
    run = views.run
    model = RbfSvm(views.run.blueprint)
    fit_svm(model, views.examples(views.training, None), run.order, run.recipe.class_weighting)
    logits = predict(model.to(views.device), views.examples(views.validation, None), 256)
    with task.writing() as out:
        _store(out, run, model, (views.training, views.validation), {"logits": logits.cpu()}, History())
    say(f"Fitted {run.name}: {len(model.margins.support)} support vectors.")


@job("prior", version=1)
def correct_prior(out: Path, trained: Task, offsets: np.ndarray) -> None:
    """A trained run again, with these added to its logits."""
    run, films, validation, *_ = trained.arguments
    model = load_model(trained.folder / WEIGHTS)[0]
    stored = load_file(trained.folder / VALIDATION)
    add_to_logits(model, offsets)
    stored["logits"] += stored["logits"].new_tensor(offsets)
    if isinstance(model, AdpEnsemble | VotingEnsemble | HyperBatchEnsemble):  # which average probabilities
        stored["logits"] = predict(
            model, Views(run, films, validation, None, 0, ON_CPU).examples(validation, None), 64
        )
    _store(out, run, model, (films, validation), stored, history_of(trained))


@job("calibrate", version=1)
def calibrate(out: Path, trained: Task, offsets: np.ndarray) -> None:
    """A trained run again, calibrated on the validation films, and with these added to its logits."""
    run, films, validation, *_ = trained.arguments
    model = load_model(trained.folder / WEIGHTS)[0]
    stored = load_file(trained.folder / VALIDATION)
    scale, shifts = balanced_calibration(stored["logits"].numpy(), validation.labels)
    rescale_logits(model, scale)
    add_to_logits(model, shifts + offsets)
    stored["logits"] = scale * stored["logits"] + stored["logits"].new_tensor(shifts + offsets)
    _store(out, run, model, (films, validation), stored, history_of(trained))


@job("calibrate-findings", version=1)
def calibrate_findings(out: Path, trained: Task, prior_log_odds: np.ndarray) -> None:
    """A multi-label run again, with each finding calibrated on the validation films that label it."""
    run, films, validation, *_ = trained.arguments
    model = load_model(trained.folder / WEIGHTS)[0]
    stored = load_file(trained.folder / VALIDATION)
    logits = stored["logits"]
    scales = np.ones(len(prior_log_odds))
    shifts = prior_log_odds.copy()
    for place, labels in enumerate(validation.label_matrix.T):
        known = ~np.isnan(labels)
        targets = labels[known].astype(int)
        if np.bincount(targets, minlength=2).min() >= FEWEST_PER_CLASS:
            two_classes = np.outer(logits.numpy()[known, place], [-0.5, 0.5])
            scales[place], (negative, positive) = balanced_calibration(two_classes, targets)
            shifts[place] += positive - negative
    calibrate_outputs(model, scales, shifts)
    stored["logits"] = logits.new_tensor(scales) * logits + logits.new_tensor(shifts)
    _store(out, run, model, (films, validation), stored, history_of(trained))


@job("consensus", version=1)
def join_members(out: Path, run: Run, members: tuple[Task, ...], seen: tuple[FilmSet, ...]) -> None:
    logits = torch.stack([load_file(each.folder / VALIDATION)["logits"] for each in members]).mean(dim=0)
    history = History(still_improving=any(history_of(each).still_improving for each in members))
    _store(
        out,
        run,
        Consensus(load_model(each.folder / WEIGHTS)[0] for each in members),
        seen,
        {"logits": logits},
        history,
    )


def _store(
    out: Path,
    run: Run,
    model: nn.Module,
    seen: tuple[FilmSet, ...],
    validation: dict[str, Tensor],
    history: History,
) -> None:
    films = pd.concat([each.table for each in seen])
    files = films["digest"].str[:SEEN_DIGITS]
    pictures = set(films["picture_hash"]) - {""}
    start = (run.members or [run])[0].weights
    if start:  # what its start learned from, it has too
        files = pd.Series([*files, *start.provenance.seen.difference(files)])
        pictures |= start.provenance.pictures
    save_model(model, run.blueprint, out / WEIGHTS, files, pictures, run.remedy.name)
    write_json(out / HISTORY, history.model_dump())
    save_tensors({name: each.contiguous() for name, each in validation.items()}, out / VALIDATION)
