"""Attention rollout (Abnar and Zuidema 2020) for vision transformers."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from overread.errors import InputError
from overread.explain.attribution import Attribution
from overread.explain.cam_layers import as_grid
from overread.explain.grad_cam import upsample
from overread.explain.prepare import exact_gradients, prepare


@exact_gradients()
def attention_rollout(model: nn.Module, inputs: Tensor, *, batch_size: int | None = None) -> Attribution:
    """The class token's row of Π ½(A + I), where A is a block's attention averaged over heads.

    Without a class token, the rows are averaged. The map is the same for every class.
    """
    prepared = prepare(model, inputs)
    size = (inputs.shape[2], inputs.shape[3])
    _, patch_grid = prepared.surveyed(inputs[:1])
    values = torch.empty(len(inputs), *size, dtype=prepared.dtype)

    def explain(part: slice) -> Tensor:
        batch = prepared.place(inputs[part])
        with torch.no_grad(), _Attentions(len(batch)) as rollout:
            logits = prepared(batch)
        if not rollout.attentions or patch_grid is None:
            raise InputError("Attention rollout needs a vision transformer, and this model has no attention.")
        row = _rolled_out(rollout.attentions, math.prod(patch_grid))
        values[part] = upsample(as_grid(row.mT, size, patch_grid)[:, 0], size).cpu()
        return logits

    logits = torch.cat(list(prepared.in_batches(explain, inputs, batch_size))).cpu()
    return Attribution.without_reference(values, logits.argmax(dim=1), prepared.own_outputs(logits))


def _rolled_out(attentions: list[Tensor], patches: int) -> Tensor:
    """[N, 1, tokens]. One row is carried back from the last block, which spares whole products."""
    row = torch.zeros_like(attentions[0][:, :1])
    if row.shape[2] > patches:
        row[:, :, 0] = 1
    else:
        row += 1 / row.shape[2]
    for attention in reversed(attentions):
        row = (row @ attention + row) / 2
    return row


def _weights(query: Tensor, key: Tensor, *options: Any, **named: Any) -> Tensor:
    """Of a call to `scaled_dot_product_attention`, which does not return them."""
    if options or any(isinstance(each, Tensor) or each for each in named.values()):
        # Attending to the identity gives the weights themselves, masks and scale included.
        identity = torch.eye(key.shape[-2], dtype=key.dtype, device=key.device).expand(*key.shape[:-1], -1)
        return F.scaled_dot_product_attention(query, key, identity, *options, **named)
    return (query / math.sqrt(query.shape[-1]) @ key.mT).softmax(dim=-1)


class _Attentions(TorchFunctionMode):
    def __init__(self, images: int) -> None:
        super().__init__()
        self.images = images
        self.attentions: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.multi_head_attention_forward:
            call = inspect.signature(func).bind(*args, **kwargs).arguments
            output, attention = func(**call | {"need_weights": True, "average_attn_weights": True})
            self._note(attention)
            return output, attention
        if func is F.scaled_dot_product_attention:
            weights = _weights(*args[:2], *args[3:], **kwargs)
            self._note(weights.mean(dim=1))
            return func(*args, **kwargs) if kwargs.get("enable_gqa") else weights @ args[2]
        result = func(*args, **kwargs)
        if func in (F.softmax, torch.softmax, Tensor.softmax) and result.ndim == 4:
            self._note(result.mean(dim=1))
        return result

    def _note(self, attention: Tensor) -> None:
        self.attentions.append(attention)
        tokens = self.attentions[0].shape[-1]
        if attention.shape != (self.images, tokens, tokens):
            raise InputError(
                "Attention rollout needs every block to attend over the same tokens, unlike Swin."
            )
