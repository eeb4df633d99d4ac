"""Peak memory of DeepSHAP on ResNet-50 with 100 backgrounds, in a process of its own."""

import resource
import subprocess
import sys

FILMS = 20  # as many as a study explains at once, however many it has


def run():
    subprocess.run([sys.executable, __file__], check=True)


if __name__ == "__main__":
    import timm
    import torch

    import overread as ov
    from overread.cli.allocator import keep_freed_memory

    keep_freed_memory()
    model = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=2).eval()
    inputs, background = torch.randn(FILMS + 100, 3, 224, 224).split([FILMS, 100])
    result = ov.deep_shap(model, inputs, background)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"DeepSHAP, {FILMS} images and 100 backgrounds: peak {peak / 1e9:.2f} GB, goal under 4")
    print(f"  largest relative residual {(result.residual / result.change).abs().max():.1e}")
