"""Trying a model's assumed settings on a few labelled films, before any long work."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from overread.classifier.assumptions import is_scaling_assumed, scaling_in_words
from overread.classifier.config import InputConfig, ModelConfig
from overread.classifier.loaded import LoadedModel
from overread.classifier.module import RawOutputs, class_logits
from overread.classifier.preprocessing import usual_scalings
from overread.data.framing import Framing
from overread.errors import ConstantOutputError, InputError
from overread.explain.prepare import Prepared
from overread.films.splitting import Films
from overread.heads.remembered import Memory, remembered
from overread.imaging.grey import UnreadableError
from overread.measures.classification import areas
from overread.measures.intervals import Resampling
from overread.runtime import Runtime

TRIAL_FILMS = 32
MORE_FILMS = 96  # where the first leave a doubt
CONSTANT = 0.02  # in probability
CLEARLY_BETTER = 0.1  # in AUC, as are the next two
PLAINLY_RIGHT = 0.95
BACKWARDS = 0.35
CHECK_PREPROCESSING = (
    "Check --size, --resize, --keep-aspect, --mean, --std and --classes against the training script."
)


@dataclass(frozen=True)
class TrialFilms:
    """A few test films of each class, read straight from their files, so that a mistake is told at once."""

    images: Tensor
    labels: np.ndarray

    @classmethod
    def of(cls, films: Films, framing: Framing, count: int) -> "TrialFilms":
        found = []
        for row, target in films.test.sample(count, 0).table["target"].items():
            with suppress(UnreadableError):  # decoding will name it
                found.append((framing.film(films.source.read(row)), target))
        if not found:
            raise InputError(
                f"The test films under {films.source.root} cannot be read. `overread check` says why."
            )
        pixels, labels = map(np.stack, zip(*found, strict=True))
        return cls(torch.from_numpy(pixels)[:, None] / 255, labels)


class TrialRunner:
    """Runs a model on films, as its config says or under another scaling."""

    def __init__(self, model: LoadedModel, config: ModelConfig, runtime: Runtime) -> None:
        self.name = model.name
        self.config = config
        self.scaling_hint = model.scaling_hint
        example = config.input.example()
        with warnings.catch_warnings(action="ignore"):
            network = RawOutputs(model, config.input).to(runtime.device)
            self.prepared = Prepared(network, example, runtime=runtime)
        self.memory: Memory = {}

    def for_config(self, config: ModelConfig) -> "TrialRunner":
        """For another finding of the same head, with which it shares its passes."""
        other = copy(self)
        other.config = config
        return other

    def outputs(self, images: Tensor, scaled: InputConfig | None = None) -> Tensor:
        """The model's own."""
        inputs = (scaled or self.config.input).normalise(images)
        found = remembered({0: self.memory}, inputs, lambda new: {0: self.prepared.logits(new)})
        return self.prepared.own_outputs(found[0])

    def logits(self, images: Tensor, scaled: InputConfig | None = None) -> np.ndarray:
        return class_logits(self.outputs(images, scaled), self.config).double().numpy()

    def other_scalings(self) -> dict[str, InputConfig]:
        """The other usual ones, by their words and flags."""

        def listed(values: tuple[float, ...]) -> str:
            return ",".join(f"{value:.6g}" for value in (values if len(set(values)) > 1 else values[:1]))

        return {
            f"{name} (--mean {listed(each.mean)} --std {listed(each.std)})": each
            for name, each in usual_scalings(self.config.input).items()
            if each != self.config.input
        }


def require_plausible(
    runner: TrialRunner, trial_films: Callable[[int], TrialFilms], least_spread: float = CONSTANT
) -> None:
    """Stops if labelled films refute an assumed scaling or order of classes, or the outputs hardly vary."""
    config = runner.config
    trial = trial_films(TRIAL_FILMS)
    logits = runner.logits(trial.images)
    auc = _auc(logits, trial.labels)[0, 0]
    doubts_scaling = is_scaling_assumed(config) and auc < PLAINLY_RIGHT
    doubts_order = config.is_assumed("names") and len(config.decision.classes) == 2 and auc < 0.5
    if doubts_scaling or doubts_order:
        trial = trial_films(MORE_FILMS)  # which start with the same ones
        if len(trial.images) > len(logits):
            logits = np.concatenate([logits, runner.logits(trial.images[len(logits) :])])
    if doubts_scaling:
        _require_best_scaling(runner, trial, logits)
    _require_spread(runner.name, logits, least_spread)
    if doubts_order:
        _require_right_way_round(runner, trial, logits)


def _auc(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Replicates [1, draws], over resampled films."""
    return areas(np.nan_to_num(logits), labels, _resampled(labels).weights)[0][None]


def _resampled(labels: np.ndarray) -> Resampling:
    return Resampling(np.arange(len(labels)))


def _require_best_scaling(runner: TrialRunner, trial: TrialFilms, logits: np.ndarray) -> None:
    own = _auc(logits, trial.labels)
    if not own[0, 0] < 1 - CLEARLY_BETTER:
        return
    others = {
        words: _auc(runner.logits(trial.images, scaled), trial.labels)
        for words, scaled in runner.other_scalings().items()
    }
    best = max(others, key=lambda words: others[words][0, 0])
    gain = _resampled(trial.labels).difference(others[best], own)
    # Of a model whose classes are the other way round, a scaling that ruins it would seem the better one.
    beats_reversed = others[best][0, 0] >= 1 - own[0, 0] or not runner.config.is_assumed("names")
    if gain.value > CLEARLY_BETTER and gain.low > 0 and beats_reversed:
        raise InputError(
            f"{runner.name} has AUC {own[0, 0]:.2f} on {len(logits)} films with "
            f"{scaling_in_words(runner.config.input)}, as was assumed, and {others[best][0, 0]:.2f} with "
            f"{best}. Give the --mean and --std that it was trained with, and confirm them with --expect. "
            f"{runner.scaling_hint}".strip()
        )


def _require_spread(name: str, logits: np.ndarray, least: float) -> None:
    scored = logits[np.isfinite(logits).all(axis=1)]
    if not len(scored):
        raise InputError(f"{name} gives outputs that are not finite. {CHECK_PREPROCESSING}")
    spread = np.ptp(softmax(scored, axis=1), axis=0).max()
    if spread == 0:
        raise ConstantOutputError(f"{name} gives every film the same output. {CHECK_PREPROCESSING}")
    if spread < least:
        raise InputError(
            f"{name} gives every film nearly the same output (within {spread:.2g}). {CHECK_PREPROCESSING} "
            "If they are right, confirm it with --expect."
        )


def _require_right_way_round(runner: TrialRunner, trial: TrialFilms, logits: np.ndarray) -> None:
    films = _resampled(trial.labels)
    auc = films.proportion(_auc(logits, trial.labels), films.rarest(trial.labels))
    if auc.value < BACKWARDS and auc.high < 0.5:
        assumed = runner.config.names_by_output
        raise InputError(
            f"{runner.name} has AUC {auc.value:.2f} on {len(logits)} films, so its classes seem to be the "
            f"other way round from {', '.join(assumed)}, as was assumed. Give their true order, as in "
            f"--classes {','.join(assumed[::-1])}. A single output is the score of the second class."
        )
