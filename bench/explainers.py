"""The explainers on ResNet-50 at 224 pixels. Our times include preparing the model."""

import copy

import shap
import timm
import torch
from captum.attr import IntegratedGradients, LayerAttribution, LayerGradCam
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
    model, inputs = resnet50(), images(64)

    def captum():
        for batch in inputs.split(8):
            cells = LayerGradCam(model, model.layer4).attribute(batch, 1, relu_attributions=True)
            LayerAttribution.interpolate(cells, (224, 224), "bilinear")

    def pytorch_grad_cam():
        with GradCAM(model, [model.layer4]) as cam:
            for batch in inputs.split(8):
                cam(batch, [ClassifierOutputTarget(1)] * len(batch))

    ours = seconds(lambda: ov.grad_cam(model, inputs, 1), 2) / len(inputs)
    show("Grad-CAM", "image", ours, "Captum", seconds(captum, 2) / len(inputs), 1.5)
    show("Grad-CAM", "image", ours, "pytorch-grad-cam", seconds(pytorch_grad_cam) / len(inputs), 3.5)


def deep_shap():
    model, inputs, background = resnet50(), images(20), images(24)
    edited = copy.deepcopy(model)  # shap crashes on in-place operations
    for module in edited.modules():
        module.inplace = False
    explainer = shap.DeepExplainer(edited, background[:8])

    def peer():
        explainer.shap_values(inputs[:1], ranked_outputs=1, check_additivity=False)

    theirs, pairs = seconds(peer, 2) / 8, len(inputs) * len(background)
    compiling = seconds(lambda: ov.deep_shap(model, inputs[:1], background[:2], fused=True))
    print(f"Compiling the fused kernel, once: {compiling:.0f} s")
    for name, fused, goal in (("DeepSHAP", True, 5), ("DeepSHAP with no compiler", False, 4)):
        ours = seconds(lambda fused=fused: ov.deep_shap(model, inputs, background, fused=fused)) / pairs
        show(name, "image and background", ours, "shap", theirs, goal)


def integrated_gradients():
    model, inputs, steps = resnet50(), images(2), 32
    ours = seconds(lambda: ov.integrated_gradients(model, inputs, 0, 1, steps=steps))
    theirs = seconds(
        lambda: IntegratedGradients(model).attribute(inputs, 0, 1, n_steps=steps, internal_batch_size=8)
    )
    show("Integrated Gradients", "step", ours / (2 * steps), "Captum", theirs / (2 * steps), 1.3)
