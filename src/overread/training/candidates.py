"""Runs as classifiers, each with the task that will store its weights."""

from functools import cache, partial
from pathlib import Path

import numpy as np
from torch import nn

from overread.classifier.classifiers import WEIGHTS, Candidate, Classifier, Origin
from overread.classifier.config import ModelConfig
from overread.errors import InputError
from overread.films.film_set import FilmSet
from overread.films.masks import Masks, MaskSource
from overread.films.splitting import Films
from overread.frozen import count_of
from overread.models.prior import prior_offsets
from overread.models.weights import load_model
from overread.runfolder.jobs import Store
from overread.runtime import Runtime
from overread.training.grid import Recipes, Run
from overread.training.jobs import calibrate, calibrate_findings, correct_prior, join_members, train


def trained_candidates(
    grid: list[Recipes],
    films: Films,
    source: MaskSource,
    store: Store,
    seed: int,
    region: str,
    runtime: Runtime,
) -> list[Candidate]:
    validation = films.validation.without_patients()

    @cache
    def sample(count: int | None, with_masks: bool) -> tuple[FilmSet, Masks | None]:
        if with_masks and not source.exists:
            raise InputError("These are not chest films, so that remedy needs --masks.")
        training = films.train[:count].without_patients()
        masks = source.masks(training, store) if with_masks else None
        return training, masks.region(region) if masks else None

    @cache
    def classifier(run: Run) -> Classifier:
        training, masks = sample(count_of(run.recipe.films), run.remedy.needs_masks)
        members = tuple(map(classifier, run.members))
        if members:
            made = task = join_members(
                store, run, tuple(each.task for each in members), (training, validation)
            )
        elif run.blueprint.multilabel:
            made = train(store, run, training, validation, masks, seed, runtime)
            task = calibrate_findings(store, made, _prior_log_odds(films.train))
        else:
            made = task = train(store, run, training, validation, masks, seed, runtime)
            balanced = run.recipe.class_weighting or run.recipe.steps or run.remedy.paired
            learned = np.ones(len(films.classes)) if balanced else training.per_class.clip(1)
            offsets = prior_offsets(learned, films.train.per_class)
            if run.remedy.paired:  # its loss holds its logits back
                task = calibrate(store, made, offsets)
            elif offsets.any() and run.blueprint.arch != "svm":  # whose scores are votes
                task = correct_prior(store, made, offsets)
        origin = Origin(
            made.key,
            run.blueprint.arch,
            run.depth,
            run.remedy.name,
            run.recipe,
            run.seed,
            run.order,
            training,
            masks,
            run.blueprint,
        )
        load = partial(_load, task.folder / WEIGHTS)
        template = run.build
        config = ModelConfig.of_blueprint(run.blueprint)
        return Classifier(run.name, task.key, config, runtime, load, template, origin, task, members)

    return [
        Candidate(
            each.name,
            list(map(classifier, each.repeats)),
            {kind: list(map(classifier, runs)) for kind, runs in each.twins.items()},
        )
        for each in grid
    ]


def _prior_log_odds(films: FilmSet) -> np.ndarray:
    """Of each finding, among the films that label it."""
    present, absent = ((films.label_matrix == label).sum(axis=0).clip(0.5) for label in (1, 0))
    return np.log(present / absent).round(6)


def _load(weights: Path) -> nn.Module:
    return load_model(weights)[0]
