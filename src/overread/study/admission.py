"""What a given model must show before it is audited: that it is being fed as it was trained."""

import pandas as pd
import torch

from overread.data.splits import sample
from overread.errors import InputError
from overread.explain.prepare import batch_size_for
from overread.study.context import Study
from overread.study.grid import Run
from overread.study.train import store_run, untrained
from overread.study.views import unbanked
from overread.training.trainer import predict

TRIAL_FILMS = 32
CONSTANT = 0.02  # in probability
PREPROCESSING = (
    "Check --size, --resize, --keep-aspect, --mean, --std and --classes against the training script."
)


def admit(study: Study, confirmed: bool) -> None:
    """A model of a rare finding may rightly stay near zero, so `confirmed` predictions excuse that."""
    for run in study.runs:
        trial = predict_logits(study, run, sample(study.films.test, TRIAL_FILMS, 0)).softmax(dim=1)
        spread = float((trial.amax(dim=0) - trial.amin(dim=0)).max())
        if not (confirmed or spread >= CONSTANT):
            raise InputError(
                f"{run.name} gives every film nearly the same output (within {spread:.2g}). {PREPROCESSING} "
                "If they are right, confirm it with --expect."
            )
    validation = study.films.validation
    for run in {study.training_keys[run]: run for run in untrained(study)}.values():  # copies share a key
        store_run(
            study,
            run,
            {"logits": predict_logits(study, run, validation) if len(validation) else torch.empty(0)},
        )


def predict_logits(study: Study, run: Run, films: pd.DataFrame) -> torch.Tensor:
    return predict(
        study.trained(run), unbanked(study, run, films, None), batch_size_for(run.blueprint.example())
    ).cpu()
