"""The explainers at 224 pixels. Our times include preparing the model, unless a row says otherwise."""

import copy
import functools

import shap
import timm
import torch
import torch.nn.functional as F
from captum.attr import GradientShap, IntegratedGradients, LayerGradCam
from timing import BATCHES, DEVICE, ON_GPU, in_batches, race, seconds, show

import overread as ov

FAMILIES = {
    "ResNet-50": "resnet50.tv_in1k",
    "DenseNet-121": "densenet121.tv_in1k",
    "EfficientNet-B0": "efficientnet_b0",
    "ViT-Tiny": "vit_tiny_patch16_224",
}


def network(family):
    """Untrained weights would give denormal numbers, or dead layers, and so other times."""
    torch.manual_seed(0)
    return timm.create_model(FAMILIES[family], pretrained=True, num_classes=2).eval().to(DEVICE)


def images(count):
    return torch.randn(count, 3, 224, 224, device=DEVICE)


def grad_cam():
    for family in FAMILIES:
        _grad_cam(family, network(family), images(3 * BATCHES[-1]))


def _grad_cam(family, model, inputs):
    layer = {"ResNet-50": "layer4", "DenseNet-121": "features", "EfficientNet-B0": "bn2"}.get(
        family, "blocks.11.norm1"
    )

    peer = LayerGradCam(model, model.get_submodule(layer))
    prepared = ov.prepare(model, inputs)
    name = f"`ov.grad_cam`, {family}"
    one = inputs[:1]
    each = ("image", len(inputs))

    def captum(batch):
        return peer.attribute(batch, 1, relu_attributions=True)

    race(name, lambda: ov.grad_cam(model, inputs, 1), "Captum", in_batches(captum, inputs), per=each)
    predictions = [lambda size=size: prepared.logits(inputs, size) for size in BATCHES]
    race(
        f"{name}, prepared",
        lambda: ov.grad_cam(prepared, inputs, 1),
        "our prediction",
        predictions,
        1 / 1.15,
        each,
    )
    race(
        f"{name}, prepared, one image",
        lambda: ov.grad_cam(prepared, one, 1),
        "Captum",
        [lambda: captum(one)],
        rounds=9,
    )
    if family == "ResNet-50":
        race(f"{name}, one image", lambda: ov.grad_cam(model, one, 1), "Captum", [lambda: captum(one)])


def rollout():
    model = network("ViT-Tiny")
    inputs = images(48)
    attentions = []
    hooked = copy.deepcopy(model)
    for block in hooked.blocks:
        block.attn.fused_attn = False
        block.attn.attn_drop.register_forward_hook(
            lambda _, __, weights: attentions.append(weights.mean(dim=1))
        )

    @torch.no_grad()
    def plain(batch):
        attentions.clear()
        hooked(batch)
        flow = functools.reduce(
            lambda flow, each: (each + torch.eye(197)) / 2 @ flow, attentions, torch.eye(197)
        )
        return F.interpolate(flow[:, 0, 1:].view(-1, 1, 14, 14), 224, mode="bilinear")

    ours = functools.partial(ov.attention_rollout, model, inputs)
    race(
        "`ov.attention_rollout`, ViT-Tiny",
        ours,
        "hooks",
        in_batches(plain, inputs),
        per=("image", len(inputs)),
    )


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
        _deep_shap(family, network(family), 10 if ON_GPU else goal)


def _deep_shap(family, model, goal):
    inputs = images(20)
    background = images(BATCHES[-1])
    ov.deep_shap(model, inputs[:1], background[:2], fused=True)
    ours = seconds(lambda: ov.deep_shap(model, inputs, background, fused=True)) / (20 * len(background))

    def peer(count):
        explainer = shap.DeepExplainer(edited_for_shap(model), background[:count])
        return (
            seconds(lambda: explainer.shap_values(inputs[:1], ranked_outputs=1, check_additivity=False))
            / count
        )

    peer(2)  # which starts a GPU's kernels
    theirs = min(map(peer, BATCHES[:3]))
    show(f"`ov.deep_shap`, {family}", "image and background", ours, "shap", theirs, goal)


def path_gradients():
    for family in ("ResNet-50", "ViT-Tiny"):
        _path_gradients(family, network(family))


def _path_gradients(family, model):
    inputs = images(1)
    background = images(4)
    steps = 3 * BATCHES[-1]
    peer = functools.partial(IntegratedGradients(model).attribute, inputs, 0, 1, n_steps=steps)
    peers = [functools.partial(peer, internal_batch_size=size) for size in BATCHES]
    ours = functools.partial(ov.integrated_gradients, model, inputs, 0, 1, steps=steps)
    race(f"`ov.integrated_gradients`, {family}", ours, "Captum", peers, per=("step", steps), rounds=2)
    peer = functools.partial(GradientShap(model).attribute, inputs, background, target=1)
    peers = [lambda size=size: [peer(n_samples=size) for _ in range(steps // size)] for size in BATCHES]
    ours = functools.partial(ov.gradient_shap, model, inputs, background, 1, samples=steps)
    race(f"`ov.gradient_shap`, {family}", ours, "Captum", peers, per=("draw", steps), rounds=2)
