"""DeepSHAP with one backward pass per image and background."""

import math

import torch
from torch import Tensor, nn

from overread.arrays import chunks
from overread.explain.attribution import Attribution
from overread.explain.kernels import Kernel, fused_relu_backward, relu_backward
from overread.explain.linearity import require_linear
from overread.explain.prepare import (
    Prepared,
    Target,
    as_references,
    exact_gradients,
    given_targets,
    prepare,
    resolve_targets,
)
from overread.explain.rules import NoRuleError, Record, Rule, WithRules

RECORD_BYTES = 2**30  # for the images' records; each block of images runs the backgrounds again
WORTH_COMPILING = 1000 * 3 * 224 * 224  # pairs times input values


@exact_gradients()
def deep_shap(
    model: nn.Module,
    inputs: Tensor,
    background: Tensor,
    target: Target = None,
    *,
    batch_size: int | None = None,
    fused: bool | None = None,
) -> Attribution:
    """DeepLIFT's rescale rule, averaged over the backgrounds: Σφ = f(x) - mean f(r).

    `fused` compiles the ReLU multiplier where a compiler is present; by default, only when the
    work repays the compile. Raises NoRuleError for a model that holds an operation without a rule.
    """
    prepared = prepare(model, inputs)
    background = as_references(background, inputs, "background")
    if fused is None:
        fused = len(background) * inputs.numel() >= WORTH_COMPILING
    kernel = fused_relu_backward(prepared.device, prepared.dtype) if fused else relu_backward
    given = given_targets(target, len(inputs))

    record_bytes = sum(t.nbytes for record in _record(prepared, inputs[:1], kernel)[1] for t in record)
    blocks = math.ceil(len(inputs) / max(1, RECORD_BYTES // max(record_bytes, inputs[0].nbytes, 2**20)))
    values = torch.zeros(inputs.shape, dtype=prepared.dtype)
    explained = [
        _explain_block(
            prepared,
            inputs[block],
            background,
            None if given is None else given[block],
            kernel,
            batch_size,
            values[block],
        )
        for block in chunks(len(inputs), math.ceil(len(inputs) / blocks))
    ]
    targets, logits, change = map(torch.cat, zip(*explained, strict=True))
    result = Attribution(values, targets, prepared.own_outputs(logits), change)
    _require_complete(result)
    return result


def _explain_block(
    model: Prepared,
    images: Tensor,
    background: Tensor,
    given: Tensor | None,
    kernel: Kernel,
    batch_size: int | None,
    values: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Fills `values`, and returns the images' targets, logits and changes."""
    images = model.place(images)
    outputs, records = zip(*(_record(model, image[None], kernel) for image in images), strict=True)
    logits = torch.cat(outputs).cpu()
    targets = resolve_targets(given, logits)

    def against(part: slice) -> tuple[Tensor, Tensor]:
        return _sums_over(model, images, records, targets.tolist(), background[part], kernel)

    attributions = torch.zeros_like(images)
    start = images.new_zeros(logits.shape[1])
    for more_attributions, more_logits in model.in_batches(against, background, batch_size):
        attributions += more_attributions
        start += more_logits
    values[:] = attributions.cpu() / len(background)
    return targets, logits, (logits - start.cpu() / len(background)).gather(1, targets[:, None])[:, 0]


def _sums_over(
    model: Prepared,
    images: Tensor,
    records: tuple[list[Record], ...],
    targets: list[int],
    background: Tensor,
    kernel: Kernel,
) -> tuple[Tensor, Tensor]:
    """Each image's attributions, and the logits, summed over these backgrounds."""
    references, outputs, rules = _build_graph(model, background, kernel)
    attributions = torch.empty_like(images)
    for index, (image, record) in enumerate(zip(images, records, strict=True)):
        if len(record) != len(rules):
            raise NoRuleError("a model that takes other branches for other inputs")
        for rule, entered in zip(rules, record, strict=True):
            rule.image = entered
        (multipliers,) = torch.autograd.grad(outputs[:, targets[index]].sum(), references, retain_graph=True)
        attributions[index] = (multipliers * (image - references.detach())).sum(dim=0)
    return attributions, outputs.detach().sum(dim=0)


def _build_graph(model: Prepared, images: Tensor, kernel: Kernel) -> tuple[Tensor, Tensor, list[Rule]]:
    leaves = model.place(images).requires_grad_()
    with WithRules(kernel) as mode:
        outputs = model(leaves)
    require_linear(outputs)
    return leaves, outputs, mode.rules


def _record(model: Prepared, image: Tensor, kernel: Kernel) -> tuple[Tensor, list[Record]]:
    _, logits, rules = _build_graph(model, image, kernel)
    return logits.detach(), [rule.background for rule in rules]


def _require_complete(result: Attribution) -> None:
    """A mask such as x * (x > 0) leaves no trace in the graph, but it breaks the sum."""
    mass = torch.stack([image.abs().sum() for image in result.values])
    rounding = 1e-5 * (mass + result.logits.abs().amax(dim=1))
    if not (result.residual.abs() <= 1e-3 * result.change.abs() + rounding).all():
        raise NoRuleError("a step that gradients cannot see, such as a comparison or detach()")
