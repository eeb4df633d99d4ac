"""One model trained on normal films with planted disease and a cue, and what the product says of it."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

import overread as ov
from overread.edits.cues import CUES, opacities
from overread.edits.swap import widened, with_surroundings
from overread.models.catalogue import build_model, make_blueprint
from overread.models.stages import as_chain, frozen_links
from overread.streams import stream
from overread.training.recipe import Recipe
from overread.training.trainer import Examples, Trainer
from overread.training.trunk import Trunk

SIZE = 128
FILMS = {"training": 480, "validation": 64, "test": 300}  # one to a patient, so the swap gets 150 pairs
FOLLOWS_LABEL = 0.95
RECIPES = {
    "frozen": Recipe(epochs=12, batch_size=16, head_learning_rate=3e-3, dropout=0.2),
    "partial": Recipe(epochs=4, batch_size=16, learning_rate=5e-4, head_learning_rate=3e-3, dropout=0.2),
    "full": Recipe(epochs=3, batch_size=16, learning_rate=3e-4, head_learning_rate=3e-3, dropout=0.2),
}


@dataclass(frozen=True)
class Trial:
    seed: int
    arch: str
    depth: str
    cue: str = ""
    strength: float = 0
    crossing: bool = False  # whether the disease spreads over the lungs' edge
    remedy: str = ""


class Split:
    def __init__(self, trial, name, films, masks):
        self.trial, self.masks, self.draws = trial, masks, stream("planted", trial.seed, name)
        self.labels = torch.arange(len(films)) % 2
        sick = self.labels == 1
        self.plain = films.clone()
        self.plain[sick] = opacities(films[sick], masks[sick], trial.crossing, self.draws)
        self.cued = sick == torch.from_numpy(self.draws.random(len(films)) < FOLLOWS_LABEL)

    @cached_property
    def with_cue(self):
        trial = self.trial
        return (
            CUES[trial.cue](self.plain, self.masks, trial.strength, self.draws) if trial.cue else self.plain
        )

    def films(self, reversed_cue=False):
        films = torch.where((self.cued != reversed_cue)[:, None, None, None], self.with_cue, self.plain)
        return (films * 255).round() / 255

    def view(self):
        if self.trial.remedy != "swap":
            return self.films()
        films, donors = self.films(), self.draws.permutation(len(self.labels))
        return with_surroundings(films, self.masks, films[donors], self.masks[donors])


def train(trial, blueprint, training, validation):
    model = build_model(blueprint, trial.seed)
    chain = as_chain(model)
    cut = frozen_links(chain, trial.depth)
    trunk, tail = Trunk(chain, cut, blueprint.example()), chain[cut:].to(memory_format=torch.channels_last)
    if trial.remedy == "rrr":
        tail, cut = trunk.under(tail, cut), 0

    def examples(split):
        batches = blueprint.normalise(split.view() if split is training else split.films()).split(32)
        features = torch.cat([trunk.features(batch, [cut])[cut] for batch in batches])
        masks = (lambda rows: widened(split.masks[rows])) if trial.remedy == "rrr" else None
        return Examples(lambda rows: features[rows], split.labels, masks)

    trainer, checks, view = (
        Trainer(tail, RECIPES[trial.depth], trial.seed, trial.seed),
        examples(validation),
        None,
    )
    while not trainer.finished:
        view = examples(training) if view is None or trial.remedy == "swap" else view
        trainer.run_epoch(view, checks)
    tail.load_state_dict(trainer.best)
    return model.eval()


def run(trial, films, masks):
    order = torch.from_numpy(stream("patients", trial.seed).permutation(len(films))[: sum(FILMS.values())])
    training, validation, test = (
        Split(trial, name, films[rows], masks[rows])
        for name, rows in zip(FILMS, order.split(list(FILMS.values())), strict=True)
    )
    blueprint = make_blueprint(trial.arch, ("clear", "opacity"), SIZE, RECIPES[trial.depth].dropout, 64)
    inputs = blueprint.normalise(test.films())
    model = ov.prepare(train(trial, blueprint, training, validation), inputs)

    def auc(images):
        return roc_auc_score(test.labels, model.logits(images, 32).diff()[:, 0])

    swap = ov.lung_swap(model, inputs, test.masks, test.labels)
    sick = test.labels == 1
    iolars = ov.iolar(ov.grad_cam(model, inputs[sick]).values, test.masks[sick])
    as_trained = auc(inputs)
    return asdict(trial) | {
        "auc": as_trained,
        "reversed_auc": auc(blueprint.normalise(test.films(True))) if trial.cue else as_trained,
        "share": swap.outside_share,
        "low": swap.low,
        "high": swap.high,
        "pairs": len(swap.pairs),
        "iolar": np.mean(iolars[np.isfinite(iolars)]),
    }
