"""A loaded model as a module that gives a logit for each class, and the drawn films that it is tried on."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from overread.classifier.config import InputConfig, ModelConfig
from overread.classifier.loaded import LoadedModel
from overread.data.own_framing import unsquaring
from overread.data.phantoms import draw_phantom
from overread.devices import full_precision
from overread.errors import InputError
from overread.explain.prepare import as_scores
from overread.models.inference import frozen_copy
from overread.streams import stream

SURE = 1e-7  # how near 0 or 1 a probability may come before it is turned back into a logit
SLACK = 1e-3  # by which rounding may take a probability past 0 or 1
FINGERPRINT_FILMS = 3


class RawOutputs(nn.Module):
    """A private copy of a model, which gives its own outputs [N, outputs] for square inputs."""

    def __init__(self, model: LoadedModel, config: InputConfig) -> None:
        super().__init__()
        height, width = config.size
        self.model = frozen_copy(model.module).float().cpu()
        self.oblong = height != width
        self.rows = nn.Buffer(torch.from_numpy(unsquaring(height, config.side)), persistent=False)
        self.columns = nn.Buffer(torch.from_numpy(unsquaring(width, config.side)), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        shaped = self.rows @ inputs @ self.columns.T if self.oblong else inputs
        return as_scores(self.model(shaped), len(inputs))


class ClassLogits(nn.Module):
    """The model as every check and `predict` run it: inputs to logits [N, classes].

    Given the configs of `others` of its findings, it reads a film once and sets their logits side by side.
    """

    def __init__(self, model: LoadedModel, config: ModelConfig, *others: ModelConfig) -> None:
        super().__init__()
        self.model = RawOutputs(model, config.input)
        self.config = config
        self.others = others
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.model(inputs)
        if not self.others:
            return class_logits(outputs, self.config)
        return torch.cat([class_logits(outputs, each) for each in (self.config, *self.others)], dim=1)


def class_logits(outputs: Tensor, config: ModelConfig) -> Tensor:
    """A model's own outputs to a logit for each class. A probability outside 0 to 1 gives NaN."""
    columns = [list(each) for each in config.decision.outputs]
    are_probabilities = config.output.kind == "probabilities"
    if are_probabilities:
        outputs = outputs.masked_fill((outputs < -SLACK) | (outputs > 1 + SLACK), torch.nan)
    if all(columns):
        logits = outputs.clamp_min(SURE**4).log() if are_probabilities else outputs
        # DeepSHAP has no rule for logsumexp, so only a class of several outputs goes through it.
        by_class = [
            _columns(logits, each) if len(each) == 1 else _columns(logits, each).logsumexp(1, True)
            for each in columns
        ]
        return torch.cat(by_class, dim=1)
    own = _columns(outputs, columns[0] or columns[1])
    log_odds = own.logit(SURE) if are_probabilities else own
    if columns[0]:
        log_odds = -log_odds
    return torch.cat([-log_odds, log_odds], dim=1) / 2  # halved, so that the two differ by the log-odds


def _columns(outputs: Tensor, places: list[int]) -> Tensor:
    """Indexing by a list would wait for a GPU, to send it the list."""
    return torch.stack([outputs[:, place] for place in places], dim=1)


def drawn_films(side: int) -> Tensor:
    """[N, 1, S, S] in [0, 1]: chests and noise, unlike enough to show the range of a model's outputs."""
    sick, _ = draw_phantom(stream("witness"), side, opacity=True, marker=False)  # as stored cards had it
    well, _ = draw_phantom(stream("drawn films"), side, opacity=False, marker=True)
    noise = stream("drawn films").random((side, side))
    return torch.tensor(np.stack([sick, well, 0.3 * noise, 1 - sick, noise])).float()[:, None]


@full_precision()
@torch.no_grad()
def fingerprint_logits(module: nn.Module, config: InputConfig) -> list[float]:
    """Its logits on a few drawn films, which tell apart models whose code differs and whose weights don't."""
    with warnings.catch_warnings(action="ignore"):
        logits = module(config.normalise(drawn_films(config.side)[:FINGERPRINT_FILMS]))
    return logits.nan_to_num().flatten().tolist()


@contextmanager
def shape_named(model: LoadedModel, config: InputConfig) -> Iterator[None]:
    """Turns the error of a model's first pass into a message about its input."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # each framework has errors of its own
        shape = (config.channels, *config.size)
        raise InputError(
            f"{model.name} cannot take inputs of shape {shape}. Check --size. {str(error)[:300]}"
        ) from error
