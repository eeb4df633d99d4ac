"""Peak memory outside mapped files, each case in a process of its own. It reads Linux's /proc."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from overread.data.phantoms import write_phantoms

# A study explains 20 films at once, however many it has.
DEEP_SHAP = """
import time, timm, torch, overread as ov
from overread.cli.allocator import keep_freed_memory

keep_freed_memory()
model = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=2).eval()
inputs, background = torch.randn(120, 3, 224, 224).split([20, 100])
start = time.perf_counter()
result = ov.deep_shap(model, inputs, background)
print(f"  {(time.perf_counter() - start) / 2:.0f} ms per image and background, compiling included")
print(f"  largest relative residual {(result.residual / result.change).abs().max():.1e}")
"""
SMALL_STUDY = ["--arch", "test_resnet", "--depth", "frozen", "--seeds", "1", "--set=data.image_size=128"] + [
    f"--set=explain.{each}"
    for each in ("methods=grad_cam,deep_shap", "backgrounds=1", "films_per_class=9999")
]


def peak_gigabytes(*arguments, **options):
    process, peak = subprocess.Popen([sys.executable, *map(str, arguments)], **options), 0
    while process.poll() is None:
        sizes = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max([peak, *map(int, sizes)])
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}")
    return peak * 1024 / 1e9


def run():
    print(
        "DeepSHAP, 20 images and 100 backgrounds: peak "
        f"{peak_gigabytes('-c', DEEP_SHAP):.2f} GB, goal under 4"
    )
    for films in (150, 1200):
        with tempfile.TemporaryDirectory() as name:
            root = Path(name)
            write_phantoms(root / "films", root / "masks", {"train": 40, "val": 40, "test": films}, 128)
            study = ["study", root / "films", "--out", root / "run", "--masks", root / "masks", *SMALL_STUDY]
            peak = peak_gigabytes("-m", "overread", *study, stdout=subprocess.DEVNULL)
        print(f"A study that explains {films} films by DeepSHAP: peak {peak:.2f} GB", flush=True)
