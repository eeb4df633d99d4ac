"""The commands, each from the start of its process. The films are drawn chests."""

import re
import sys

import numpy as np
import pandas as pd
import plain_loop
import plain_training
import timm
import torch
from sklearn.linear_model import LogisticRegression
from timing import BATCHES, ON_GPU, process, scratch, show

from overread.data.phantoms import write_phantoms
from overread.settings.spec import load_spec

TEST_FILMS = 624


def overread(*arguments, status=0):
    return process("-m", "overread", *arguments, status=status)


def best_loop(weights, arch, films):
    return min(process(plain_loop.__file__, weights, arch, 224, films, size)[""] for size in BATCHES[:3])


def show_estimate(task, lines, clean=False):
    """The estimate is of the work that is left when it is printed. A second one is for a clean model."""
    said = [each for each in lines if re.search(r"GB of disk|the probes go on", each)]
    line = said[-1 if clean else 0]
    count, unit = re.search(r"about (\d+) (s|min)", line).groups()
    estimate = int(count) * {"s": 1, "min": 60}[unit]
    show(f"{task}, after its estimate", "", lines[""] - lines[line], "the estimate", estimate, 0.7, 1.3)


def resnet_for(films, weights):
    """A ResNet-50 whose head is fitted to the training films."""
    model = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=2).eval()
    paths = sorted(films.glob("train/*/*"))
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(plain_loop.Films(paths, 224), 4)
        features = torch.cat(
            [model.forward_head(model.forward_features(each), pre_logits=True) for each in batches]
        )
        head = LogisticRegression(max_iter=1000).fit(features.numpy(), [path.parent.name for path in paths])
        model.fc.weight.copy_(torch.tensor(np.outer([-0.5, 0.5], head.coef_)))
        model.fc.bias.copy_(torch.tensor([-0.5, 0.5]) * head.intercept_[0])
    torch.save(model.state_dict(), weights)


def audit(kinds=("with a shortcut", "clean")):
    for kind in kinds:
        with scratch() as root:
            marker_follows = 0.5 if kind == "clean" else 1
            write_phantoms(
                root / "films",
                root / "masks",
                {"train": 160, "test": TEST_FILMS},
                224,
                marker_follows,
                varied=kind == "clean",
            )
            resnet_for(root / "films", root / "model.pth")
            loop = best_loop(root / "model.pth", "resnet50", root / "films/test")
            lines = overread(
                "audit",
                root / "model.pth",
                "--arch",
                "resnet50",
                "--data",
                root / "films",
                "--out",
                root / "run",
                "--one-film-per-patient",
            )
            verdict = next(
                line for line in lines if "relies on a shortcut" in line or "dense objects?" in line
            )
            print(f"The model {kind}: {verdict.strip()}", file=sys.stderr)
            task = f"`audit` of a ResNet-50, {kind}"
            beside = f"a loop over its {TEST_FILMS} films"
            show(f"{task}, to its verdict", "", lines[verdict], beside, loop, None if kind == "clean" else 1)
            on_cpu = 1 / 5 if kind == "clean" else 1 / 2.75
            show(task, "", lines[""], beside, loop, 1 / 2 if ON_GPU else on_cpu)
            show_estimate(task, lines, kind == "clean")


def study():
    """A small one, and then the two commands that send its maps to readers."""
    with scratch() as root:
        write_phantoms(root / "films", root / "masks", {"train": 240, "val": 60, "test": 200}, 224, 1)
        run = root / "run"
        lines = overread(
            "study", root / "films", "--out", run, "--arch=resnet18", "--seeds=2", "--one-film-per-patient"
        )
        show_estimate("`study` of ResNet-18, three depths and two seeds", lines)
        floor = process("-c", "import jinja2, matplotlib.figure, pandas, scipy.stats")[""]
        beside = "importing their libraries"
        show("`blind`", "", overread("blind", run, "--out", root / "sent")[""], beside, floor)
        sheet = root / "sent/ratings.csv"
        pd.read_csv(sheet).assign(trust=3).to_csv(sheet, index=False)
        show("`unblind`", "", overread("unblind", run, sheet)[""], beside, floor)


def train():
    """One seed of the whole recipe, against a script that only takes as many steps, of as many drawings."""
    with scratch() as root:
        films = root / "films"
        write_phantoms(films, root / "masks", {"train": 800, "val": 100, "test": 300}, 224, 0.5, varied=True)
        recipe = load_spec("train").recipe("", "full")
        script = process(plain_training.__file__, films / "train", recipe.steps, 2 * recipe.batch_size)[""]
        lines = overread("train", films, "--out", root / "run", "--seeds=1", "--one-film-per-patient")
        task = "`train`, one seed and its audit"
        show(task, "", lines[""], "a script of as many steps", script, 1)
        show_estimate(task, lines, clean=True)


def others():
    """These have no peer, so the baseline is a script that only reads and scores the same films."""
    with scratch() as root:
        write_phantoms(root / "few", root / "masks", {"train": 120, "test": 120}, 256)
        torch.save(
            timm.create_model("resnet18", pretrained=True, num_classes=2).state_dict(), root / "model.pth"
        )
        loop = best_loop(root / "model.pth", "resnet18", root / "few")
        for words, goal in (
            (
                [
                    "predict",
                    root / "model.pth",
                    root / "few",
                    "--arch",
                    "resnet18",
                    "--out",
                    root / "predicted",
                ],
                1,
            ),
            (["check", root / "few", "--out", root / "checked"], None),
            (["report", root / "checked"], None),
            (["segment", root / "few", "--out", root / "found"], None),
        ):
            show(f"`{words[0]}`, 240 films", "", overread(*words)[""], "a ResNet-18 script", loop, goal)
        (root / "films.csv").write_text("path,kind\na.png,x\n")
        for mistake, words in {
            "path": ["audit", "absent.pth", "--data", root / "few"],
            "flag": ["train", root / "few", "--set", "training.stepz=1"],
            "remedy": ["study", root / "few", "--remedy", "swop"],
            "column": ["study", root / "films.csv", "--column", "label=class"],
        }.items():
            ours = min(overread(*words, "--out", root / "none", status=2)[""] for _ in range(2))
            show(f"A wrong {mistake}", "", ours, "a second and a half", 1.5, 1)
