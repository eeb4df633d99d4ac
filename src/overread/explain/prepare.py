"""The preparation that every explainer shares."""

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor, nn

from overread.devices import full_precision, memory_named, to_device
from overread.errors import InputError, NotFiniteError
from overread.explain.cam_layers import Call, Site, Size, survey
from overread.models.foreign import scores_in
from overread.models.inference import frozen_copy, inference_copy
from overread.runtime import Runtime

T = TypeVar("T")
Target = int | Sequence[int] | Tensor | None
SQUASHES = {"SigmoidBackward": "sigmoid", "SoftmaxBackward": "softmax", "LogSoftmaxBackward": "log-softmax"}
RESHAPES = ("View", "UnsafeView", "Reshape", "Squeeze", "Unsqueeze", "Clone", "Alias")


@contextmanager
def exact_gradients() -> Iterator[None]:
    """Gradients on and full precision, whatever mode the caller is in."""
    with torch.inference_mode(False), torch.enable_grad(), full_precision(), memory_named():
        yield


def unwrap(model: nn.Module) -> nn.Module:
    """The model inside DataParallel and torch.compile."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(model.module)
    return unwrap(model.get_submodule("_orig_mod")) if hasattr(model, "_orig_mod") else model


class Prepared(nn.Module):
    """A private copy of a model that gives one score per class. The caller's model is never run."""

    @exact_gradients()
    def __init__(
        self, model: nn.Module, example: Tensor, keep: Collection[str] = (), runtime: Runtime | None = None
    ) -> None:
        super().__init__()
        model = unwrap(model)
        like = next((t for t in chain(model.parameters(), model.buffers()) if t.is_floating_point()), example)
        self.device = like.device
        self.runtime = runtime or Runtime(self.device)
        self.dtype = torch.float64 if like.dtype == torch.float64 else torch.float32
        if like.dtype != self.dtype:
            model = frozen_copy(model).float()
        self.network, outputs = inference_copy(model, self.place(example).requires_grad_(), keep)
        scores = as_scores(outputs, len(example))
        self.squash = _final_squash(scores)
        self.width = scores.shape[1]
        self.has_gradient = scores.requires_grad
        # By the shape of an input, as finding each takes a pass.
        self._surveys: dict[torch.Size, tuple[list[Call], Size | None]] = {}
        self.cam_sites: dict[tuple[torch.Size, str | None], Site] = {}
        if self.squash:
            warnings.warn(
                f"The model ends in a {self.squash}, so the maps explain a squashed output, which "
                "flattens where the model is sure. Remove that layer to explain the logits.",
                stacklevel=2,
            )

    def place(self, inputs: Tensor) -> Tensor:
        """A copy of the inputs where the model computes."""
        return to_device(inputs.detach().to(self.dtype, copy=True), self.device)

    def surveyed(self, example: Tensor) -> tuple[list[Call], Size | None]:
        shape = example.shape[1:]
        if shape not in self._surveys:
            self._surveys[shape] = survey(self, self.place(example))
        return self._surveys[shape]

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = as_scores(self.network(inputs.clone()), len(inputs))  # the model may write over its input
        if outputs.shape[1] > 1:
            return outputs
        return torch.cat([1 - outputs if self.squash == "sigmoid" else -outputs, outputs], dim=1)

    def own_outputs(self, scores: Tensor) -> Tensor:
        """Without the column added to a lone logit, whose softmax would look like a probability."""
        return scores[:, -self.width :]

    @memory_named()
    @full_precision()
    @torch.no_grad()
    def logits(self, inputs: Tensor, batch_size: int | None = None) -> Tensor:
        """On the CPU."""
        batches = self.in_batches(lambda part: self(self.place(inputs[part])), inputs, batch_size)
        return torch.cat(list(batches)).cpu()

    def in_batches(self, work: Callable[[slice], T], inputs: Tensor, size: int | None = None) -> Iterator[T]:
        return self.runtime.in_batches(work, len(inputs), inputs, size)


def as_scores(outputs: object, images: int) -> Tensor:
    outputs = scores_in(outputs)
    if not isinstance(outputs, Tensor) or outputs.ndim > 2 or outputs.numel() % images:
        found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs).__name__
        raise InputError(
            f"The model must return logits [N, classes], not {found}. "
            "Wrap it in a module that returns the output to explain."
        )
    return outputs.reshape(images, -1)


def prepare(model: nn.Module, inputs: Tensor, keep: Collection[str] = ()) -> Prepared:
    """A copy that any explainer takes in place of the model, to spare each call the set-up."""
    if not isinstance(inputs, Tensor) or inputs.ndim < 2 or len(inputs) == 0:
        raise InputError("The inputs must be a tensor holding a batch of at least one image.")
    return model if isinstance(model, Prepared) else Prepared(model, inputs[:1], keep)


def given_targets(target: Target, count: int) -> Tensor | None:
    """One class per image, or None for the predicted class."""
    if target is None:
        return None
    targets = torch.as_tensor(target).cpu().flatten()
    if targets.is_floating_point() or len(targets) not in (1, count):
        raise InputError(f"The target must be one class index, or one for each of the {count} images.")
    return targets.long().expand(count).clone()


def resolve_targets(given: Tensor | None, logits: Tensor) -> Tensor:
    if not logits.isfinite().all():
        raise NotFiniteError("The model's outputs are not finite. Check the inputs for NaN.")
    return chosen_classes(given, logits)


def chosen_classes(given: Tensor | None, logits: Tensor) -> Tensor:
    """Beside the logits, which it does not wait for. `given` is on the CPU."""
    if given is None:
        return logits.argmax(dim=1)
    if given.min() < 0 or given.max() >= logits.shape[1]:
        raise InputError(f"A target is outside the model's classes, 0 to {logits.shape[1] - 1}.")
    return to_device(given, logits.device)


def as_references(references: Tensor, inputs: Tensor, name: str) -> Tensor:
    """A batch of reference images, from a batch or from one image."""
    references = torch.as_tensor(references)
    if references.shape == inputs.shape[1:]:
        references = references[None]
    if references.shape[1:] != inputs.shape[1:] or len(references) == 0:
        raise InputError(
            f"The {name} has shape {tuple(references.shape)}, but each input has {tuple(inputs.shape[1:])}."
        )
    return references


def _final_squash(outputs: Tensor) -> str | None:
    node = outputs.grad_fn
    while node is not None and node.name().startswith(RESHAPES):
        node = node.next_functions[0][0]
    return SQUASHES.get(node.name().rstrip("0123456789")) if node is not None else None
