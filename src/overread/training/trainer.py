"""One run's training, an epoch at a time, with a state that resumes exactly from any step."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from overread.arrays import chunks
from overread.devices import (
    CPU,
    beside,
    full_precision,
    is_out_of_memory,
    random_state,
    read_ahead,
    rows_of,
    set_random_state,
    torch_stream,
)
from overread.errors import InputError
from overread.models.backbones import DropoutLinear
from overread.models.ensembles import AdpEnsemble, VotingEnsemble
from overread.models.hyper import HyperBatchEnsemble
from overread.progress import say, track
from overread.runtime import ON_CPU, Runtime
from overread.settings.recipe import Recipe
from overread.streams import stream
from overread.training import losses
from overread.training.activations import watching
from overread.training.depthwise import FastDepthwise
from overread.training.multilabel import label_shares, weighted_batches
from overread.training.schedule import batches_in, body_groups, learning_rates

OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adadelta": partial(torch.optim.Adadelta, foreach=True),
}
BOUNDS_EVERY = 3
BOUNDS_RATE = 1e-3
BALANCING_BATCHES = 4
SECONDS_AT_RISK = 300  # of a long epoch, between checkpoints
IMPROVING = 0.01  # a fall in validation loss, as a share, that means training had further to go


@dataclass(frozen=True)
class Examples:
    """Labelled inputs. `fetch` takes positions and returns a batch on the labels' device.

    With `masks`, fetched likewise, training penalises input gradients outside them. If `paired`, the batch
    holds the films twice over, drawn in two ways that must get the same logits. For several findings,
    `labels` and `strata` are [films, findings].
    """

    fetch: Callable[[np.ndarray], Tensor]
    labels: Tensor
    masks: Callable[[np.ndarray], Tensor] | None = None
    paired: bool = False
    strata: np.ndarray | None = None  # within each of which the classes are drawn equally often

    @property
    def is_multilabel(self) -> bool:
        return self.labels.ndim == 2


class Trainer:
    """Trains every parameter of `model`, which is the tail alone when a trunk is frozen."""

    def __init__(
        self, model: nn.Module, recipe: Recipe, seed: int, order: int, runtime: Runtime = ON_CPU
    ) -> None:
        self.model = model
        self.recipe = recipe
        self.seed = seed
        self.order = order
        self.runtime = runtime
        self.training_loss: list[float] = []
        self.validation_loss: list[float] = []
        self.best: dict[str, Tensor] = {}
        self.validation_logits = torch.empty(0)
        self.activations: dict[str, Tensor] = {}  # by "epoch/place/layer"
        self.penalty_weight = torch.zeros(())  # λ of Right for the Right Reasons
        self.spills = False  # whether activations wait for the backward pass in the host's memory
        # Of an unfinished epoch: each step's loss, and where the dropout's stream had got to.
        self.steps: list[Tensor] = []
        self.draws: dict[str, Tensor] = {}

        bounds = [model.log_lower, model.log_upper] if isinstance(model, HyperBatchEnsemble) else []
        heads = [
            p for layer in model.modules() if isinstance(layer, DropoutLinear) for p in layer.parameters()
        ]
        apart = set(map(id, heads + bounds))
        body = [p for p in model.parameters() if id(p) not in apart]
        groups = [*body_groups(model, body, recipe), {"params": heads}]
        self.optimisers: list[torch.optim.Optimizer] = [
            OPTIMISERS[recipe.optimiser](groups, weight_decay=recipe.weight_decay)
        ]
        if bounds:
            self.optimisers.append(torch.optim.Adam(bounds, BOUNDS_RATE, fused=True))

    @property
    def epochs_done(self) -> int:
        return len(self.validation_loss)

    @property
    def best_epoch(self) -> int:
        """Counted from 1. With a budget in steps it is the last, as validation would favour a shortcut."""
        if self.recipe.steps:
            return self.epochs_done
        return int(np.argmin(self.validation_loss)) + 1

    @property
    def finished(self) -> bool:
        stalled = self.epochs_done > 0 and 0 < self.recipe.patience <= self.epochs_done - self.best_epoch
        return stalled or self.epochs_done >= self.recipe.epochs

    @property
    def still_improving(self) -> bool:
        if self.recipe.steps:
            return False
        return self.validation_loss[-1] < (1 - IMPROVING) * min(self.validation_loss[:-1], default=math.inf)

    def run_epoch(
        self,
        training: Examples,
        validation: Examples,
        description: str = "Training",
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        """The next epoch, or the rest of it. `checkpoint` is called now and then, to save `state`."""
        epoch = self.epochs_done
        recipe = self.recipe
        device = training.labels.device
        batches, weight = self._batches_and_weight(training, epoch)
        steps = self.steps
        left = batches[len(self.steps) :]
        fetched = read_ahead(training.fetch, left, device)
        self.model.train()
        with torch_stream("dropout", self.seed, epoch, device=device):
            set_random_state(self.draws)
            saved = time.monotonic()
            for rows, inputs in zip(track(left, description), fetched, strict=True):
                if steps and time.monotonic() - saved >= SECONDS_AT_RISK:
                    self.draws = random_state(device)
                    checkpoint()
                    saved = time.monotonic()
                if training.masks and epoch == 0 and len(steps) == len(batches) // 2:
                    self._balance_penalty(training, batches[-BALANCING_BATCHES:], weight)
                progress = (epoch + (len(steps) + 1) / len(batches)) / recipe.epochs
                *body, head = self.optimisers[0].param_groups
                rate, head["lr"] = learning_rates(recipe, epoch, progress)
                for group in body:
                    group["lr"] = rate * group["factor"]
                steps.append(self._step(partial(self._loss, training, rows, inputs, weight, progress)))
                if isinstance(self.model, HyperBatchEnsemble) and len(steps) % BOUNDS_EVERY == 0:
                    self._move_bounds(self.model, validation)
        self.model.zero_grad()
        self.training_loss.append(
            float(np.average(torch.stack(steps).tolist(), weights=list(map(len, batches))))
        )
        self.steps = []
        self.draws = {}
        self._validate(validation, weight)

    def _step(self, loss_of: Callable[[], Tensor]) -> Tensor:
        """One step down the loss, which it does not read, as that would stall a GPU.

        Half a batch would train another model, through BatchNorm. So a GPU that cannot hold a batch's
        activations keeps them in the host's memory from then on.
        """

        def step() -> Tensor:
            with torch.autograd.graph.save_on_cpu(pin_memory=True) if self.spills else nullcontext():
                with self.runtime.training_precision(bool(self.recipe.bfloat16)), FastDepthwise():
                    loss = loss_of()
                _descend(self.optimisers[0], loss)
            return loss.detach()

        try:
            return step()
        except RuntimeError as error:
            if self.spills or self.runtime.device == CPU or not is_out_of_memory(error):
                raise
        self.spills = True
        say("A training batch does not fit on the device, so part of it is held by the host. That is slower.")
        return step()

    def state(self) -> dict[str, Tensor]:
        parts = {
            "model": self.model.state_dict(),
            # While the last epoch is the best, one copy of the weights serves for both.
            "best": self.best if self.steps or self.best_epoch != self.epochs_done else {},
            "steps": {"losses": torch.stack(self.steps)} if self.steps else {},
            "draws": self.draws,
            "activations": self.activations,
            "history": {
                "losses": torch.tensor([self.training_loss, self.validation_loss], dtype=torch.float64),
                "logits": self.validation_logits,
                "penalty_weight": self.penalty_weight,
            },
        }
        for index, optimiser in enumerate(self.optimisers):
            slots = optimiser.state_dict()["state"]
            parts[f"optimiser{index}"] = {
                f"{slot}.{name}": t for slot in slots for name, t in slots[slot].items()
            }
        return {f"{part}:{name}": t.cpu().contiguous() for part in parts for name, t in parts[part].items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        def part(prefix: str) -> dict[str, Tensor]:
            return {key.split(":")[1]: t for key, t in state.items() if key.startswith(f"{prefix}:")}

        self.model.load_state_dict(part("model"))
        self.best = part("best") or part("model")
        self.activations = part("activations")
        self.training_loss, self.validation_loss = state["history:losses"].tolist()
        self.validation_logits = state["history:logits"]
        self.penalty_weight = state["history:penalty_weight"]
        device = next(self.model.parameters()).device
        self.steps = [loss.to(device) for loss in part("steps").get("losses", [])]
        self.draws = part("draws")
        for index, optimiser in enumerate(self.optimisers):
            parameters = [p for group in optimiser.param_groups for p in group["params"]]
            for key, saved in part(f"optimiser{index}").items():
                slot, name = key.split(".")
                parameter = parameters[int(slot)]
                # Fused Adam walks raw memory, so a moment must be laid out as its parameter is.
                moment = (
                    saved.to(parameter.device) if name == "step" else torch.empty_like(parameter).copy_(saved)
                )
                optimiser.state[parameter][name] = moment

    def _batches_and_weight(self, training: Examples, epoch: int) -> tuple[list[np.ndarray], Tensor | None]:
        """The weight is each class's or, for several findings, each label's."""
        recipe = self.recipe
        labels = training.labels.cpu().numpy()
        order = stream("order", self.order, epoch)
        if training.is_multilabel:
            batches, weights = weighted_batches(epoch, recipe, label_shares(labels, training.strata), order)
            return batches, beside(weights, training.labels)
        weight = None
        if recipe.class_weighting and not recipe.steps:
            counts = training.labels.bincount()
            weight = counts.sum() / (len(counts) * counts)
        return batches_in(epoch, recipe, labels, order, training.strata), weight

    def _move_bounds(self, model: HyperBatchEnsemble, validation: Examples) -> None:
        rows = torch.randperm(len(validation.labels))[: self.recipe.batch_size].numpy()
        loss = losses.bounds_loss(model, validation.fetch(rows), rows_of(validation.labels, rows))
        _descend(self.optimisers[1], loss)
        model.clamp_bounds()

    def _loss(
        self, training: Examples, rows: np.ndarray, inputs: Tensor, weight: Tensor | None, progress: float
    ) -> Tensor:
        if self.penalty_weight > 0:
            fit, penalty = self._fit_and_penalty(training, rows, inputs, weight)
            return fit + self.penalty_weight * penalty
        model = self.model
        labels = rows_of(training.labels, rows)
        if training.is_multilabel:
            assert weight is not None
            weights = rows_of(weight, rows)
            if training.paired:
                return losses.paired_multilabel_loss(model(inputs).float(), labels, weights, progress)
            return losses.multilabel_loss(model(inputs).float(), labels, weights)
        if training.paired:
            return losses.paired_loss(model(inputs).float(), labels, weight, progress)
        if isinstance(model, AdpEnsemble):
            return losses.adp_loss(model.member_logits(inputs), labels, weight)
        if isinstance(model, HyperBatchEnsemble):
            return losses.hyper_loss(model, inputs, labels, len(training.labels), weight)
        if isinstance(model, VotingEnsemble):
            owners = stream("voters", self.seed).permutation(len(training.labels)) % len(model.members)
            return losses.voting_loss(model, inputs, labels, owners[rows], weight)
        return F.cross_entropy(model(inputs), labels, weight)

    def _fit_and_penalty(
        self, training: Examples, rows: np.ndarray, inputs: Tensor, weight: Tensor | None
    ) -> Tensor:
        assert training.masks
        labels = rows_of(training.labels, rows)
        with losses.twice_differentiable():
            logits = self.model(inputs.requires_grad_())
        if training.is_multilabel:
            assert weight is not None
            fit = losses.multilabel_loss(logits.float(), labels, rows_of(weight, rows))
            logits = torch.stack([-logits, logits], dim=-1) / 2
        else:
            fit = F.cross_entropy(logits, labels, weight)
        return torch.stack([fit, losses.wrong_reasons(logits, inputs, training.masks(rows))])

    def _balance_penalty(self, training: Examples, batches: list[np.ndarray], weight: Tensor | None) -> None:
        """Sets λ once, so that both terms are alike. A new head has no gradients to judge that by."""
        terms = [
            self._fit_and_penalty(training, rows, training.fetch(rows), weight).detach() for rows in batches
        ]
        fit, penalty = torch.stack(terms).sum(dim=0).cpu()
        self.penalty_weight = (fit / penalty).nan_to_num(0, 0)

    def _validate(self, validation: Examples, weight: Tensor | None) -> None:
        with watching(self.model, len(validation.labels), self.recipe.svcca) as layers:
            logits = predict(self.model, validation, self.recipe.batch_size)
        if validation.is_multilabel:
            weights = beside(len(logits) * label_shares(validation.labels.cpu().numpy()), logits)
            loss = losses.multilabel_loss(logits, validation.labels, weights).item()
        else:
            loss = F.cross_entropy(logits, validation.labels, weight).item()
        if not math.isfinite(loss):
            raise InputError("Training diverged: the validation loss is not finite. Lower the learning rate.")
        self.validation_loss.append(loss)
        for place, (name, samples) in enumerate(layers.items()):
            self.activations[f"{self.epochs_done:03}/{place:02}/{name}"] = samples
        if self.best_epoch == self.epochs_done:
            self.best = {
                name: tensor.to("cpu", copy=True) for name, tensor in self.model.state_dict().items()
            }
            self.validation_logits = logits.cpu()


@full_precision()
@torch.no_grad()
def predict(model: nn.Module, examples: Examples, batch_size: int) -> Tensor:
    model.eval()
    rows = np.arange(len(examples.labels))
    return torch.cat([model(examples.fetch(rows[part])) for part in chunks(len(rows), batch_size)])


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
