"""Grad-CAM, from one forward pass and the head's backward pass."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from overread.errors import InputError
from overread.explain.attribution import Attribution
from overread.explain.cam_layers import Site, Size, as_grid, tapped
from overread.explain.prepare import (
    Prepared,
    Target,
    chosen_classes,
    exact_gradients,
    given_targets,
    prepare,
    resolve_targets,
    unwrap,
)


@exact_gradients()
def grad_cam(
    model: nn.Module,
    inputs: Tensor,
    target: Target = None,
    layer: nn.Module | str | None = None,
    *,
    batch_size: int | None = None,
) -> Attribution:
    """ReLU(Σ_c mean(∂f/∂A_c) · A_c), upsampled bilinearly and divided by its maximum.

    A is the output of `layer` (a module or its name). By default it is the activation that enters
    pooling or, in a transformer, the last LayerNorm whose patches still reach the logit.
    """
    if layer is not None and isinstance(model, Prepared):
        raise InputError("A prepared model has its layers merged. Give the model itself with `layer`.")
    name = None if layer is None else _name_of(layer, model)
    prepared = prepare(model, inputs, keep=[name] if name else [])
    if inputs.ndim != 4:
        raise InputError(f"Grad-CAM takes images [N, C, H, W], not shape {tuple(inputs.shape)}.")
    size = (inputs.shape[2], inputs.shape[3])
    cam = GradCam(prepared, inputs[:1], size, name)
    if layer is None and cam.patch_grid is None and cam.reads_pooling:
        raise InputError("Grad-CAM needs a convolution or attention, and this model only flattens its input.")
    given = given_targets(target, len(inputs))
    values = torch.empty(len(inputs), *size, dtype=prepared.dtype)

    def explain(part: slice) -> Tensor:
        logits, (cells,) = cam.cells(inputs[part], [None if given is None else given[part]])
        values[part] = upsample(cells, size).cpu()
        return logits

    logits = torch.cat(list(prepared.in_batches(explain, inputs, batch_size))).cpu()
    return Attribution.without_reference(values, resolve_targets(given, logits), prepared.own_outputs(logits))


def upsample(cells: Tensor, size: Size) -> Tensor:
    """Coarse maps [N, h, w] to [N, H, W] with a maximum of 1. An empty map stays zero."""
    maps = F.interpolate(cells[:, None], size, mode="bilinear")[:, 0]
    peaks = maps.amax(dim=(1, 2), keepdim=True)
    return maps / torch.where(peaks > 0, peaks, 1)


class GradCam:
    """Grad-CAM at the layer's own resolution. The model may be a tail, fed with a trunk's features."""

    @exact_gradients()
    def __init__(self, model: Prepared, example: Tensor, size: Size, layer: str | None = None) -> None:
        self.model = model
        self.size = size
        found, self.patch_grid = model.surveyed(example)
        self.reads_pooling = found[0].read_input
        key = (example.shape[1:], layer)
        if key not in model.cam_sites:
            model.cam_sites[key] = self._first_sound([f"network.{layer}"] if layer else [*found], example)
        self.site = model.cam_sites[key]

    def _first_sound(self, sites: list[Site], example: Tensor) -> Site:
        for site in sites:
            leaf = self.model.place(example).requires_grad_()
            logits, activation = self._forward(leaf, site)
            bypass, gradient = torch.autograd.grad(logits[:, 0].sum(), [leaf, activation], allow_unused=True)
            if gradient is None:
                raise InputError("No gradient flows from the logits to the layer. Choose another layer.")
            if len(activation) != len(example):
                raise InputError("This layer folds members or windows into its batch. Choose another layer.")
            if activation.ndim == 4 and bypass is not None and not isinstance(site, str):
                raise InputError(
                    "Several branches reach the logits, as in an ensemble. Name one with `layer`."
                )
            # In a convolutional layer, a zero gradient is one film's dead ReLUs and means an empty map.
            if activation.ndim == 4 or self._grid(gradient).any():
                return site
        raise InputError(
            "The gradient at this layer is zero for every patch, as only the class token goes on "
            "to the logit. Choose an earlier layer, or leave `layer` out."
        )

    @exact_gradients()
    def cells(self, inputs: Tensor, targets: list[Tensor | None]) -> tuple[Tensor, list[Tensor]]:
        """The logits, and maps [N, h, w] for each choice of targets (None: the predicted class).

        They stay on the device.
        """
        logits, activation = self._forward(self.model.place(inputs), self.site)
        maps = []
        for target in targets:
            score = logits.gather(1, chosen_classes(target, logits)[:, None]).sum()
            (gradient,) = torch.autograd.grad(score, activation, retain_graph=True)
            weights = self._grid(gradient).mean(dim=(2, 3), keepdim=True)
            maps.append((weights * self._grid(activation.detach())).sum(dim=1).relu())
        return logits.detach(), maps

    def _forward(self, inputs: Tensor, site: Site) -> tuple[Tensor, Tensor]:
        with tapped(self.model, site) as taken:
            logits = self.model(inputs)
        return logits, taken[0]

    def _grid(self, activation: Tensor) -> Tensor:
        return as_grid(activation, self.size, self.patch_grid)


def _name_of(layer: nn.Module | str, model: nn.Module) -> str:
    for name, module in unwrap(model).named_modules(remove_duplicate=False):
        if name and (module is layer or name == layer):
            return name
    raise InputError(
        f"{layer if isinstance(layer, str) else type(layer).__name__} is not a layer of this model."
    )
