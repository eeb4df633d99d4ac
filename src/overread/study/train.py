"""The training job: a cohort advances an epoch at a time, and each run keeps its own checkpoint."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from overread.data.splits import SEEN_DIGITS
from overread.files import atomically, flush, remove
from overread.models.ensembles import AdpEnsemble, Consensus, VotingEnsemble
from overread.models.hyper import HyperBatchEnsemble
from overread.models.prior import add_to_logits
from overread.models.stages import as_chain
from overread.models.svm import RbfSvm
from overread.models.weights import load_model, save_model, save_tensors
from overread.progress import say
from overread.study.banks import Banks
from overread.study.cohorts import Cohort
from overread.study.context import Study
from overread.study.grid import Run
from overread.study.store import read_json, write_json
from overread.study.views import unbanked
from overread.training.svm_fit import fit_svm
from overread.training.trainer import Trainer, predict

WEIGHTS, VALIDATION = "weights.safetensors", "validation.safetensors"
NO_EPOCHS: dict[str, Any] = {
    "training_loss": [],
    "validation_loss": [],
    "best_epoch": None,
    "still_improving": False,
}


def untrained(study: Study) -> list[Run]:
    return [run for run in study.parts if study.training_keys[run] not in study.store]


def history_of(study: Study, run: Run) -> dict[str, Any]:
    return read_json(study.store[study.training_keys[run]] / "history.json")


def validation_of(study: Study, run: Run) -> Path:
    """Holds the validation films' logits, and any samples of activations."""
    return study.store[study.model_keys[run]] / VALIDATION


def train(study: Study, runs: list[Run]) -> None:
    """One cohort's runs."""
    cohort = Cohort(study, runs)
    if runs[0].blueprint.arch == "svm":
        _fit_svm(cohort)
    else:
        _train(cohort)


def join_members(study: Study) -> None:
    """Stores each consensus as one model, once its members are trained."""
    for run in [run for run in study.runs if run.members and study.training_keys[run] not in study.store]:
        jobs = [study.store[study.training_keys[each]] for each in run.members]
        logits = torch.stack([load_file(job / VALIDATION)["logits"] for job in jobs])
        improving = any(history_of(study, each)["still_improving"] for each in run.members)
        model = Consensus(load_model(job / WEIGHTS)[0] for job in jobs)
        store_run(
            study, run, {"logits": logits.mean(dim=0)}, model, NO_EPOCHS | {"still_improving": improving}
        )


def correct_priors(study: Study) -> None:
    """Stores each run that learned from an even sample again, with the data's own mix of classes."""
    for run, key in study.model_keys.items():
        if key not in study.store:
            trained, offsets = study.store[study.training_keys[run]], study.offsets(run)
            model, validation = load_model(trained / WEIGHTS)[0], load_file(trained / VALIDATION)
            add_to_logits(model, offsets)
            validation["logits"] += validation["logits"].new_tensor(offsets)
            if isinstance(
                model, AdpEnsemble | VotingEnsemble | HyperBatchEnsemble
            ):  # which average probabilities
                examples = unbanked(study, run, study.films.validation, None)
                validation["logits"] = predict(model.to(study.device), examples, run.recipe.batch_size).cpu()
            with study.store.writing(key) as folder:
                _save_weights(study, run, model, folder)
                save_tensors(validation, folder / VALIDATION)


def _save_weights(study: Study, run: Run, model: nn.Module, folder: Path) -> None:
    films = pd.concat([study.films.training(run.recipe.films), study.films.validation])
    seen, pictures = films["digest"].str[:SEEN_DIGITS], set(films["picture_hash"]) - {""}
    save_model(model, run.blueprint, folder / WEIGHTS, seen, pictures, run.remedy)


def _train(cohort: Cohort) -> None:
    study = cohort.study
    banks = Banks(study, cohort.runs[0], cohort.trunk)
    training = {run: _start(cohort, run) for run in cohort.runs}
    while training:
        epoch = min(trainer.epochs_done for _, trainer in training.values())
        due = {run: trainer for run, (_, trainer) in training.items() if trainer.epochs_done == epoch}
        cuts, view = {cohort.banked[run] for run in due}, cohort.runs[0].recipe.view_in(epoch)
        validation = banks.examples(study.films.validation, None, cuts)
        examples = banks.examples(cohort.films, view, cuts)
        for run, trainer in due.items():
            cut, save = cohort.banked[run], partial(_save, trainer, _checkpoint(study, run))
            description = f"{run.name}, epoch {epoch + 1} of {run.recipe.epochs}"
            trainer.run_epoch(examples[cut], validation[cut], description, save)
            if trainer.finished:
                _finish(study, run, *training.pop(run))
            else:
                save()
        if view >= cohort.views_kept:
            banks.drop(cohort.films, view)
    remove(banks.folder)


def _checkpoint(study: Study, run: Run) -> Path:
    return study.folder.checkpoint(study.training_keys[run])


def _save(trainer: Trainer, checkpoint: Path) -> None:
    with atomically(checkpoint) as draft:
        save_tensors(trainer.state(), draft)
        flush(draft)


def _start(cohort: Cohort, run: Run) -> tuple[nn.Module, Trainer]:
    model = cohort.study.initial(run)
    chain = as_chain(model)
    tail = chain[cohort.cuts[run] :] if len(chain) > 1 else model
    tail.to(memory_format=torch.channels_last)
    if cohort.banked[run] < cohort.cuts[run]:
        tail = cohort.trunk.under(tail, cohort.cuts[run])
    trainer = Trainer(tail, run.recipe, run.seed, run.order)
    if (checkpoint := _checkpoint(cohort.study, run)).exists():
        trainer.restore({name: tensor.clone() for name, tensor in load_file(checkpoint).items()})
        place = (
            f"in epoch {trainer.epochs_done + 1}" if trainer.steps else f"after epoch {trainer.epochs_done}"
        )
        say(f"Resuming {run.name} {place}.")
    return model, trainer


def _finish(study: Study, run: Run, model: nn.Module, trainer: Trainer) -> None:
    trainer.model.load_state_dict(trainer.best)
    history = {
        "training_loss": trainer.training_loss,
        "validation_loss": trainer.validation_loss,
        "best_epoch": trainer.best_epoch,
        "still_improving": trainer.still_improving,
    }
    store_run(study, run, {"logits": trainer.validation_logits} | trainer.activations, model, history)
    _checkpoint(study, run).unlink(missing_ok=True)
    loss = min(trainer.validation_loss)
    say(f"Trained {run.name}: validation loss {loss:.3f} at epoch {trainer.best_epoch}.")


def _fit_svm(cohort: Cohort) -> None:
    study, (run,) = cohort.study, cohort.runs
    model = RbfSvm(run.blueprint)
    fit_svm(model, unbanked(study, run, cohort.films, None), run.order, run.recipe.class_weighting)
    logits = predict(model.to(study.device), unbanked(study, run, study.films.validation, None), 256)
    store_run(study, run, {"logits": logits.cpu()}, model)
    say(f"Fitted {run.name}: {len(model.margins.support)} support vectors.")


def store_run(
    study: Study,
    run: Run,
    validation: dict[str, Tensor],
    model: nn.Module | None = None,
    history: dict[str, Any] = NO_EPOCHS,
) -> None:
    """An audited model stays with its owner, so it has no `model` to store."""
    with study.store.writing(study.training_keys[run]) as folder:
        if model is not None:
            _save_weights(study, run, model, folder)
        write_json(folder / "history.json", history)
        save_tensors({name: t.contiguous() for name, t in validation.items()}, folder / VALIDATION)
