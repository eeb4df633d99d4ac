"""The training job: a cohort advances an epoch at a time, and each run keeps its own checkpoint."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from overread.models.catalogue import build_model
from overread.models.stages import as_chain
from overread.models.svm import RbfSvm
from overread.models.weights import save_model
from overread.progress import say
from overread.study.banks import Banks, unbanked
from overread.study.cohorts import Cohort, cohorts_of
from overread.study.context import Study
from overread.study.grid import Run
from overread.study.store import atomically, flush, read_json, remove, write_json
from overread.training.svm_fit import fit_svm
from overread.training.trainer import Trainer, predict


def untrained(study: Study) -> list[Run]:
    return [run for run in study.runs if study.training_keys[run] not in study.store]


def history_of(study: Study, run: Run) -> dict[str, Any]:
    return read_json(study.store[study.training_keys[run]] / "history.json")


def train_all(study: Study) -> None:
    for cohort in cohorts_of(study, untrained(study)):
        if cohort.runs[0].blueprint.arch == "svm":
            _fit_svm(cohort)
        else:
            _train(cohort)
        remove(study.folder.scratch / "banks")


def _train(cohort: Cohort) -> None:
    study = cohort.study
    banks, training = (
        Banks(study, cohort.runs[0], cohort.trunk),
        {run: _start(cohort, run) for run in cohort.runs},
    )
    while training:
        epoch = min(trainer.epochs_done for _, trainer in training.values())
        due = {run: trainer for run, (_, trainer) in training.items() if trainer.epochs_done == epoch}
        cuts, view = {cohort.cuts[run] for run in due}, cohort.runs[0].recipe.view_in(epoch)
        validation, examples = (
            banks.examples(study.films.validation, None, cuts),
            banks.examples(cohort.films, view, cuts),
        )
        for run, trainer in due.items():
            cut = cohort.cuts[run]
            trainer.run_epoch(
                examples[cut], validation[cut], f"{run.name}, epoch {epoch + 1} of {run.recipe.epochs}"
            )
            if trainer.finished:
                _finish(study, run, *training.pop(run))
                continue
            with atomically(_checkpoint(study, run)) as draft:
                save_file(trainer.state(), draft)
                flush(draft)
        if view >= cohort.views_kept:
            banks.drop(cohort.films, view)


def _checkpoint(study: Study, run: Run) -> Path:
    return study.folder.scratch / "checkpoints" / f"{study.training_keys[run]}.safetensors"


def _start(cohort: Cohort, run: Run) -> tuple[nn.Module, Trainer]:
    model = build_model(run.blueprint, run.seed).to(cohort.study.device)
    chain = as_chain(model)
    tail = chain[cohort.cuts[run] :] if len(chain) > 1 else model
    tail.to(memory_format=torch.channels_last)
    trainer = Trainer(tail, run.recipe, run.seed, run.order)
    if (checkpoint := _checkpoint(cohort.study, run)).exists():
        trainer.restore({name: tensor.clone() for name, tensor in load_file(checkpoint).items()})
        say(f"Resuming {run.name} after epoch {trainer.epochs_done}.")
    return model, trainer


def _finish(study: Study, run: Run, model: nn.Module, trainer: Trainer) -> None:
    trainer.model.load_state_dict(trainer.best)
    history = {
        "training_loss": trainer.training_loss,
        "validation_loss": trainer.validation_loss,
        "best_epoch": trainer.best_epoch,
        "still_improving": trainer.still_improving,
    }
    _store(study, run, model, history, {"logits": trainer.validation_logits} | trainer.activations)
    _checkpoint(study, run).unlink(missing_ok=True)
    loss = min(trainer.validation_loss)
    say(f"Trained {run.name}: validation loss {loss:.3f} at epoch {trainer.best_epoch}.")


def _fit_svm(cohort: Cohort) -> None:
    study, (run,) = cohort.study, cohort.runs
    model = RbfSvm(run.blueprint)
    fit_svm(model, unbanked(study, run, cohort.films, None), run.order, run.recipe.class_weighting)
    logits = predict(model.to(study.device), unbanked(study, run, study.films.validation, None), 256)
    history: dict[str, Any] = {
        "training_loss": [],
        "validation_loss": [],
        "best_epoch": None,
        "still_improving": False,
    }
    _store(study, run, model, history, {"logits": logits.cpu()})
    say(f"Fitted {run.name}: {len(model.margins.support)} support vectors.")


def _store(
    study: Study, run: Run, model: nn.Module, history: dict[str, Any], validation: dict[str, Tensor]
) -> None:
    with study.store.writing(study.training_keys[run]) as folder:
        save_model(model, run.blueprint, folder / study.weights_of(run).name)
        write_json(folder / "history.json", history)
        save_file({name: t.contiguous() for name, t in validation.items()}, folder / "validation.safetensors")
