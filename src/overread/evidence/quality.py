"""How true one method's maps are to one classifier."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from overread.classifier.classifiers import Candidate, Classifier
from overread.devices import rows_of
from overread.evidence.exam import Exam
from overread.evidence.explainers import Explainer, Subject
from overread.evidence.maps import Maps, magnitude, partners
from overread.films.film_set import FilmSet
from overread.measures.agreement import likeness, rank_correlation
from overread.measures.quality import infidelity, max_sensitivity, with_shuffled_weights
from overread.models.catalogue import build_model
from overread.models.svm import RbfSvm
from overread.runfolder.jobs import Task, job, read_json, write_json
from overread.runfolder.summaries import Mean
from overread.training.svm_fit import fit_svm
from overread.training.trainer import Examples, Trainer, predict

HELD_OUT = 0.2
MAP_EPOCHS = 10
MAP_BATCH = 16


@job("quality", version=2)
def judge_maps(
    out: Path, model: Classifier, explain: Explainer, references: FilmSet, films: FilmSet, draws: int
) -> None:
    """Values per film, for the true class."""
    network = model.network()
    inputs = model.config.input.normalise(films.images(model.device))
    subject, shuffled = (
        Subject(each, model.config.input, references.images(model.device), model.runtime)
        for each in (network, with_shuffled_weights(network))
    )
    maps, unlearned = (explain(each, inputs, films.targets()) for each in (subject, shuffled))
    result = {
        "sensitivity": max_sensitivity(functools.partial(explain, subject), inputs, maps, draws=draws),
        "shuffled_correlation": rank_correlation(
            magnitude(maps.values).numpy(), magnitude(unlearned.values).numpy()
        ),
    }
    if not network.state_dict():  # a foreign model hides its weights, so none were shuffled
        del result["shuffled_correlation"]
    if explain.signed:
        result["infidelity"] = infidelity(subject.prepared, inputs, maps)
    write_json(out / "result.json", result)


@job("explanation-accuracy", version=1)
def learn_from_maps(out: Path, model: Classifier, stored: Maps) -> None:
    """Whether a new model of the same architecture, trained on the other maps, reads each held-out map."""
    films = stored.films
    origin = model.origin
    maps = torch.from_numpy(stored.read(films, "true", signed=True))
    maps = maps / maps.std(dim=(1, 2), keepdim=True).clamp_min(1e-30)
    inputs = maps[:, None].expand(-1, model.config.input.channels, -1, -1).to(model.device)
    patients = films.table["group"].unique()
    held = np.isin(films.groups, patients[-max(1, round(HELD_OUT * len(patients))) :])

    def examples(among: np.ndarray) -> Examples:
        chosen = np.flatnonzero(among)
        return Examples(lambda rows: rows_of(inputs, chosen[rows]), films[chosen].targets(model.device))

    right = [np.nan]
    if origin.blueprint and len(set(films.labels[~held])) == len(films.classes):
        network = build_model(origin.blueprint, origin.seed).to(model.device)
        training = examples(~held)
        if isinstance(network, RbfSvm):
            fit_svm(network, training, origin.order)
        else:
            changes = {
                "epochs": MAP_EPOCHS,
                "batch_size": MAP_BATCH,
                "patience": 0,
                "schedule": "cosine",
                "svcca": False,
            }
            trainer = Trainer(
                network, origin.recipe.model_copy(update=changes), origin.seed, origin.order, model.runtime
            )
            while not trainer.finished:
                trainer.run_epoch(training, training, "Training on maps")  # the held-out maps steer nothing
        right = (
            predict(network, examples(held), MAP_BATCH).argmax(dim=1).cpu().numpy() == films.labels[held]
        ).tolist()
    write_json(out / "result.json", {"explanation_accuracy": right})


def quality_tasks(exam: Exam, candidate: Candidate, explain: Explainer) -> Iterator[Task]:
    settings = exam.explain
    films = exam.explained[: exam.explain.quality_films]
    if not len(films):
        return
    passes = len(films) * (settings.quality_draws + 3) * (explain.passes + 3)
    for model in exam.explained_by(explain.name, candidate.repeats)[: settings.quality_twins]:
        yield judge_maps(
            exam.store, model, explain, exam.references, films, settings.quality_draws, passes=passes
        )
        if settings.explanation_accuracy and explain.signed:
            yield learn_from_maps(exam.store, model, exam.maps(model, explain.name))


def quality_means(exam: Exam, candidate: Candidate, explain: Explainer) -> dict[str, Mean]:
    """The mean of each quality measure, over the maps that `quality_tasks` judged."""
    values: dict[str, list[float]] = defaultdict(list)
    for task in quality_tasks(exam, candidate, explain):
        for name, each in read_json(task.folder / "result.json").items():
            values[name] += each
    return {name: mean_of(each) for name, each in values.items()}


def mean_of(values: list[float]) -> Mean:
    """A plain mean with its count, as the samples are often too small for an interval to mean much."""
    known = [each for each in values if np.isfinite(each)]
    return Mean(mean=float(np.mean(known)) if known else np.nan, maps=len(known))


@job("agreement", version=2)
def compare_methods(out: Path, first: Maps, second: Maps, films: FilmSet) -> None:
    write_json(out / "result.json", likeness(first.read(films), second.read(films), partners(films)))
