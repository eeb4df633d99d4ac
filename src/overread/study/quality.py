"""The quality job: how true one method's maps are to one run."""

import functools
from typing import Any

import numpy as np
import torch

from overread.measures.agreement import rank_correlation
from overread.measures.quality import infidelity, max_sensitivity, with_shuffled_weights
from overread.models.catalogue import build_model
from overread.models.svm import RbfSvm
from overread.study.attribute import method_inputs
from overread.study.context import Study
from overread.study.explainers import SIGNED, Explainer, magnitude
from overread.study.films import identity
from overread.study.grid import Candidate, Run
from overread.study.maps import read_maps
from overread.study.spec import Method
from overread.study.store import job_key
from overread.study.views import inputs_of
from overread.training.svm_fit import fit_svm
from overread.training.trainer import Examples, Trainer, predict

HELD_OUT = 0.2
MAP_EPOCHS, MAP_BATCH = 10, 16


def judged_runs(study: Study, candidate: Candidate) -> list[Run]:
    settings = study.spec.explain
    return (
        candidate.repeats[: settings.quality_twins] if settings.quality_films and len(study.explained) else []
    )


def is_judged(study: Study, run: Run) -> bool:
    return any(run in judged_runs(study, candidate) for candidate in study.candidates)


def quality_key(study: Study, run: Run, method: Method) -> str:
    settings = study.spec.explain.model_dump(
        include={"quality_films", "quality_draws", "explanation_accuracy"}
    )
    films = [identity(study.explained), study.explained["group"].tolist()]
    return job_key("quality", **method_inputs(study, run, method), **settings, films=films)


def quality_of(study: Study, run: Run, method: Method) -> dict[str, Any]:
    """Values per film, for the true class."""

    def job() -> dict[str, Any]:
        settings = study.spec.explain
        films, model = study.explained.iloc[: settings.quality_films], study.trained(run)
        inputs, targets = inputs_of(study, run, films, None), study.labels(films)
        explainer = Explainer(study, run, model)
        maps = explainer(method, inputs, targets)
        shuffled = Explainer(study, run, with_shuffled_weights(model))(method, inputs, targets)
        result: dict[str, Any] = {
            "sensitivity": max_sensitivity(
                functools.partial(explainer, method), inputs, maps, draws=settings.quality_draws
            ),
            "shuffled_correlation": rank_correlation(
                magnitude(maps.values).numpy(), magnitude(shuffled.values).numpy()
            ),
        }
        if method in SIGNED:
            result["infidelity"] = infidelity(explainer.prepared, inputs, maps)
            if settings.explanation_accuracy:
                result["explanation_accuracy"] = _explanation_accuracy(study, run, method)
        return result

    return study.store.ensure_json(quality_key(study, run, method), job)


def _explanation_accuracy(study: Study, run: Run, method: Method) -> np.ndarray:
    """Whether a new model of the same architecture, trained on the other maps, reads each held-out map."""
    films = study.explained
    maps = torch.from_numpy(read_maps(study, run, method, films, "true", signed=True))
    maps = maps / maps.std(dim=(1, 2), keepdim=True).clamp_min(1e-30)
    inputs = maps[:, None].expand(-1, len(run.blueprint.mean), -1, -1).to(study.device)
    patients = films["group"].unique()
    held = films["group"].isin(patients[-max(1, round(HELD_OUT * len(patients))) :]).to_numpy()

    def examples(among: np.ndarray) -> Examples:
        chosen = np.flatnonzero(among)
        return Examples(lambda rows: inputs[chosen[rows]], study.labels(films)[chosen])

    if films["target"][~held].nunique() < len(study.films.classes):
        return np.array([np.nan])
    model, training = build_model(run.blueprint, run.seed).to(study.device), examples(~held)
    if isinstance(model, RbfSvm):
        fit_svm(model, training, run.order)
    else:
        changes = {
            "epochs": MAP_EPOCHS,
            "batch_size": MAP_BATCH,
            "patience": 0,
            "schedule": "cosine",
            "svcca": False,
        }
        trainer = Trainer(model, run.recipe.model_copy(update=changes), run.seed, run.order)
        while not trainer.finished:
            trainer.run_epoch(training, training, "Training on maps")  # the held-out maps steer nothing
    held_out = examples(held)
    return (predict(model, held_out, MAP_BATCH).argmax(dim=1) == held_out.labels).cpu().numpy().astype(float)
