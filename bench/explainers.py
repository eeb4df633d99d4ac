"""The explainers on ResNet-50 at 224 pixels. Our times include preparing the model."""

import copy
import functools
import os

import shap
import timm
import torch
from captum.attr import IntegratedGradients, LayerAttribution, LayerGradCam
from memory import gigabytes_of
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from timing import seconds, show

import overread as ov


def resnet50():
    torch.manual_seed(0)
    return timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=2).eval()


def images(count):
    return torch.randn(count, 3, 224, 224)


def grad_cam():
    model, inputs = resnet50(), images(128)

    def captum(batch):
        cells = LayerGradCam(model, model.layer4).attribute(batch, 1, relu_attributions=True)
        LayerAttribution.interpolate(cells, (224, 224), "bilinear")

    def pytorch_grad_cam(batch):
        with GradCAM(model, [model.layer4]) as cam:
            cam(batch, [ClassifierOutputTarget(1)] * len(batch))

    ours = seconds(lambda: ov.grad_cam(model, inputs, 1)) / len(inputs)
    for name, peer, goal in (("Captum", captum, 1.5), ("pytorch-grad-cam", pytorch_grad_cam, 3.5)):
        peer(inputs[:2])
        for size in (32, 8):  # the protocol's batch, and one that spares the peers page faults
            theirs = seconds(lambda peer=peer, size=size: [peer(each) for each in inputs[:32].split(size)])
            show(
                "Grad-CAM",
                "image",
                ours,
                f"{name} in batches of {size}",
                theirs / 32,
                goal if size == 32 else None,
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
    """A study explains 20 films at once, however many it has. Memory is also watched with 100 backgrounds."""
    model, inputs, background = resnet50(), images(20), images(100)
    compiling = seconds(lambda: ov.deep_shap(model, inputs[:1], background[:2], fused=True))
    with gigabytes_of(os.getpid()) as readings:
        ours = seconds(lambda: ov.deep_shap(model, inputs, background[:32], fused=True)) / (20 * 32)
        result = ov.deep_shap(model, inputs[:2], background, fused=True)
    explainer = shap.DeepExplainer(edited_for_shap(model), background[:8])  # it cannot hold 100
    theirs = (
        seconds(lambda: explainer.shap_values(inputs[:1], ranked_outputs=1, check_additivity=False), 2) / 8
    )
    show("DeepSHAP", "image and background", ours, "shap", theirs, 5)
    print(
        f"  after {compiling:.0f} s of compiling; peak memory {max(readings, default=0):.2f} GB, goal under 4"
    )
    print(f"  largest relative residual {(result.residual / result.change).abs().max():.1e}")
    plain = seconds(lambda: ov.deep_shap(model, inputs[:12], background[:16], fused=False)) / (12 * 16)
    show("DeepSHAP with no compiler", "image and background", plain, "shap", theirs, 4)


def integrated_gradients():
    model, inputs, steps = resnet50(), images(3), 50
    ours = seconds(lambda: ov.integrated_gradients(model, inputs, 0, 1, steps=steps)) / (len(inputs) * steps)
    peer = functools.partial(IntegratedGradients(model).attribute, inputs[:1], 0, 1, n_steps=steps)
    for name, size in (("Captum", None), ("Captum in batches of 8", 8)):
        theirs = seconds(functools.partial(peer, internal_batch_size=size)) / steps
        show("Integrated Gradients", "step", ours, name, theirs, None if size else 1.3)
