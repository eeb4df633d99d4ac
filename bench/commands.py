"""The commands, each from the start of its process, and `ov.predict`. The films are drawn chests."""

import re
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import plain_loop
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from timing import process, seconds, show

import overread as ov
from overread.data.phantoms import draw_phantom, write_phantoms
from overread.models.catalogue import build_model, make_blueprint
from overread.models.weights import save_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dicom_files import radiograph, save

TEST_FILMS = 624


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def overread(*arguments):
    return process("-m", "overread", *arguments)


def show_estimate(command, lines):
    """The estimate is of the work that is left when it is printed."""
    line = next(each for each in lines if "GB of disk" in each)
    count, unit = re.search(r"about (\d+) (s|min)", line).groups()
    show(
        f"`{command}`, after its estimate",
        "",
        lines[""] - lines[line],
        "the estimate",
        int(count) * {"s": 1, "min": 60}[unit],
    )


def resnet_for(films, weights):
    """A ResNet-50 whose head is fitted to the training films."""
    model = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=2).eval()
    paths = sorted(films.glob("train/*/*"))
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(plain_loop.Films(paths, 224), plain_loop.BATCH)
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
            loop = process(plain_loop.__file__, root / "model.pth", "resnet50", 224, root / "films/test")[""]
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
            task, beside = f"`audit` of a ResNet-50, {kind}", f"a loop over its {TEST_FILMS} films"
            show(f"{task}, to its verdict", "", lines[verdict], beside, loop, None if kind == "clean" else 1)
            show(task, "", lines[""], beside, loop, 1 / 5 if kind == "clean" else 1 / 2.75)
            show_estimate("audit", lines)


def predict():
    blueprint = make_blueprint("short-resnet18", ("normal", "opacity"), 128, 0, 64)
    model, draws = build_model(blueprint).eval(), np.random.default_rng(0)

    def box(inputs):
        return model(inputs).numpy()

    with scratch() as root:
        save_model(model, blueprint, root / "model.safetensors")
        for index in range(100):
            Image.fromarray((255 * draw_phantom(draws, 256, index % 2, False)[0]).astype(np.uint8)).save(
                root / f"{index}.jpg"
            )
        small = [root / f"{index % 100}.jpg" for index in range(10_000)]
        large = np.asarray(Image.fromarray(draw_phantom(draws, 512, True, False)[0]).resize((2500, 3000)))
        stored = (4000 * large + draws.uniform(0, 90, large.shape)).astype(np.uint16)
        save(radiograph(stored, WindowCenter=2048, WindowWidth=4096), root / "large.dcm")
        black_box = {"size": 128, "outputs": "logits"}
        ov.predict(root, small[:1], progress=False)
        for task, given, options, paths in (
            ("one film", root, {}, small[:1]),
            ("10,000 films", root, {}, small),
            ("24 full-size DICOM films", root, {}, [root / "large.dcm"] * 24),
            ("a black box on 500 films", box, black_box, small[:500]),
        ):
            ours = seconds(lambda: ov.predict(given, paths, progress=False, **options))  # noqa: B023
            theirs = seconds(lambda: plain_loop.score(model, paths, 128))  # noqa: B023
            show(f"`ov.predict`, {task}", "", ours, "a DataLoader loop, its model loaded", theirs, 1)


def others():
    """These have no peer, so the baseline is a script that only reads and scores the same films."""
    with scratch() as root:
        write_phantoms(root / "few", root / "masks", {"train": 120, "test": 120}, 256)
        torch.save(
            timm.create_model("resnet18", pretrained=True, num_classes=2).state_dict(), root / "model.pth"
        )
        loop = process(plain_loop.__file__, root / "model.pth", "resnet18", 224, root / "few")[""]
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
            "column": ["study", root / "films.csv", "--column", "label=class"],
        }.items():
            ours = min(overread(*words, "--out", root / "none")[""] for _ in range(2))
            show(f"A wrong {mistake}", "", ours, "a second and a half", 1.5, 1)
