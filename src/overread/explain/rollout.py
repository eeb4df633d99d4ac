"""Attention rollout (Abnar and Zuidema 2020) for vision transformers."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from overread.arrays import chunks
from overread.errors import InputError
from overread.explain.attribution import Attribution
from overread.explain.cam_layers import as_grid, survey
from overread.explain.grad_cam import upsample
from overread.explain.prepare import batch_size_for, exact_gradients, prepare


@exact_gradients()
def attention_rollout(model: nn.Module, inputs: Tensor, *, batch_size: int | None = None) -> Attribution:
    """The class token's row of Π ½(A + I), where A is a block's attention averaged over heads.

    Without a class token, the rows are averaged. The map is the same for every class.
    """
    prepared = prepare(model, inputs)
    size = (inputs.shape[2], inputs.shape[3])
    _, patch_grid = survey(prepared, prepared.place(inputs[:1]))
    values, all_logits = torch.empty(len(inputs), *size, dtype=prepared.dtype), []
    for part in chunks(len(inputs), batch_size or batch_size_for(inputs)):
        batch = prepared.place(inputs[part])
        with torch.no_grad(), _Rollout(len(batch)) as rollout:
            all_logits.append(prepared(batch).cpu())
        if rollout.flow is None or patch_grid is None:
            raise InputError("Attention rollout needs a vision transformer, and this model has no attention.")
        has_class_token = rollout.flow.shape[1] > math.prod(patch_grid)
        row = rollout.flow[:, 0] if has_class_token else rollout.flow.mean(dim=1)
        values[part] = upsample(as_grid(row[:, :, None], size, patch_grid)[:, 0].cpu(), size)
    logits = torch.cat(all_logits)
    return Attribution.without_reference(values, logits.argmax(dim=1), prepared.own_outputs(logits))


class _Rollout(TorchFunctionMode):
    def __init__(self, images: int) -> None:
        super().__init__()
        self.images = images
        self.flow: Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.multi_head_attention_forward:
            call = inspect.signature(func).bind(*args, **kwargs).arguments
            output, attention = func(**call | {"need_weights": True, "average_attn_weights": True})
            self._advance(attention)
            return output, attention
        result = func(*args, **kwargs)
        if func is F.scaled_dot_product_attention:
            # Attending to the identity gives the weights themselves, masks and scale included.
            query, key = args[:2]
            identity = torch.eye(key.shape[-2]).to(key).expand(*key.shape[:-1], -1)
            self._advance(func(query, key, identity, *args[3:], **kwargs).mean(dim=1))
        elif func in (F.softmax, torch.softmax, Tensor.softmax) and result.ndim == 4:
            self._advance(result.mean(dim=1))
        return result

    def _advance(self, attention: Tensor) -> None:
        tokens = attention.shape[-1] if self.flow is None else self.flow.shape[-1]
        if attention.shape != (self.images, tokens, tokens):
            raise InputError(
                "Attention rollout needs every block to attend over the same tokens, unlike Swin."
            )
        step = (attention + torch.eye(tokens).to(attention)) / 2
        self.flow = step if self.flow is None else step @ self.flow
