"""The explainers at 224 pixels. Our times include preparing the model, unless a row says otherwise."""

import copy
import functools

import shap
import timm
import torch
from captum.attr import GradientShap, IntegratedGradients, LayerGradCam
from timing import seconds, show

import overread as ov

FAMILIES = {
    "ResNet-50": "resnet50.tv_in1k",
    "DenseNet-121": "densenet121.tv_in1k",
    "EfficientNet-B0": "efficientnet_b0",
    "ViT-Tiny": "vit_tiny_patch16_224",
}
BATCHES = (4, 16)  # a peer is given the faster


def network(family):
    """Untrained weights would give denormal numbers, or dead layers, and so other times."""
    torch.manual_seed(0)
    return timm.create_model(FAMILIES[family], pretrained=True, num_classes=2).eval()


def images(count):
    return torch.randn(count, 3, 224, 224)


def at_best(peer, inputs):
    peer(inputs[:2])
    return min(
        seconds(lambda size=size: [peer(each) for each in inputs.split(size)]) for size in BATCHES
    ) / len(inputs)


def grad_cam():
    for family in FAMILIES:
        _grad_cam(family, network(family), images(48))


def _grad_cam(family, model, inputs):
    layer = {"ResNet-50": "layer4", "DenseNet-121": "features", "EfficientNet-B0": "bn2"}.get(
        family, "blocks.11.norm1"
    )

    def captum(batch):
        LayerGradCam(model, model.get_submodule(layer)).attribute(batch, 1, relu_attributions=True)

    prepared = ov.prepare(model, inputs)
    ours = seconds(lambda: ov.grad_cam(model, inputs, 1)) / len(inputs)
    show(f"`ov.grad_cam`, {family}", "image", ours, "Captum", at_best(captum, inputs[:16]), 1)
    ours, plain = (
        seconds(work) / len(inputs)
        for work in (lambda: ov.grad_cam(prepared, inputs, 1), lambda: prepared.logits(inputs, 8))
    )
    show(f"`ov.grad_cam`, {family}, prepared", "image", ours, "our prediction", plain, 1 / 1.15)


def edited_for_shap(model):
    """shap crashes on in-place operations."""

    def forward(block, x):
        y = block.act1(block.bn1(block.conv1(x)))
        y = block.bn3(block.conv3(block.act2(block.bn2(block.conv2(y)))))
        return block.act3(y + (block.downsample(x) if block.downsample else x))

    edited = copy.deepcopy(model)
    for module in edited.modules():
        module.inplace = False
        if isinstance(module, timm.models.resnet.Bottleneck):
            module.forward = functools.partial(forward, module)
    return edited


def deep_shap():
    """A reproduction explains 20 films at once, however many it has. The kernel is compiled beforehand."""
    for family, goal in (("ResNet-50", 6), ("DenseNet-121", 5)):
        _deep_shap(family, network(family), goal)


def _deep_shap(family, model, goal):
    inputs, background = images(20), images(16)
    ov.deep_shap(model, inputs[:1], background[:2], fused=True)
    ours = seconds(lambda: ov.deep_shap(model, inputs, background, fused=True)) / (20 * 16)

    def peer(count):
        explainer = shap.DeepExplainer(edited_for_shap(model), background[:count])
        return (
            seconds(lambda: explainer.shap_values(inputs[:1], ranked_outputs=1, check_additivity=False))
            / count
        )

    show(f"`ov.deep_shap`, {family}", "image and background", ours, "shap", min(map(peer, (4, 8))), goal)


def path_gradients():
    model, inputs, background, steps = network("ResNet-50"), images(2), images(4), 24
    ours = seconds(lambda: ov.integrated_gradients(model, inputs, 0, 1, steps=steps)) / len(inputs)
    peer = functools.partial(IntegratedGradients(model).attribute, inputs[:1], 0, 1, n_steps=steps)
    theirs = min(seconds(functools.partial(peer, internal_batch_size=size)) for size in BATCHES)
    show("`ov.integrated_gradients`, ResNet-50", "step", ours / steps, "Captum", theirs / steps, 1)
    ours = seconds(lambda: ov.gradient_shap(model, inputs, background, 1, samples=steps)) / len(inputs)
    theirs = seconds(lambda: GradientShap(model).attribute(inputs[:1], background, n_samples=8, target=1)) / 8
    show("`ov.gradient_shap`, ResNet-50", "draw", ours / steps, "Captum", theirs, 1)
