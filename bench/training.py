"""Tuning ResNet-50 as the depth paper does, against a plain PyTorch loop."""

import copy

import plain_loop
import timm
import torch
import torch.nn.functional as F
from timing import DEVICE, ON_GPU, scratch, seconds, show
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from overread.cli.allocator import keep_freed_memory
from overread.data.phantoms import write_phantoms
from overread.runfolder.folder import RunFolder
from overread.runfolder.jobs import run_call, stages
from overread.settings.spec import load_spec
from overread.workflows.steps.sources import Sources
from overread.workflows.study import plan_study

SEEDS = 5
EPOCHS = 2
FILMS = 128
VALIDATION_FILMS = 10


def plain_run(model, depth, films, labels, validation, validation_labels):
    normalise = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    augment = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomRotation(10), v2.ColorJitter(0.1, 0.1)])
    trained = torch.nn.ModuleList([model.fc, *([model.layer4] if depth == "partial" else [])])
    model.requires_grad_(False)
    optimiser = torch.optim.Adam(trained.requires_grad_().parameters(), 1e-4, weight_decay=1e-4)
    losses = []
    for _ in range(EPOCHS):
        trained.train()
        for rows in torch.randperm(len(films)).split(32):
            inputs = normalise(torch.stack([augment(film) for film in films[rows]]).repeat(1, 3, 1, 1))
            optimiser.zero_grad()
            F.cross_entropy(model(inputs), labels[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            losses.append(
                F.cross_entropy(model.eval()(normalise(validation.repeat(1, 3, 1, 1))), validation_labels)
            )
    return losses


def above_a_trunk():
    """Five seeds each of frozen and partial, with fresh views."""
    with scratch() as root:
        write_phantoms(root / "films", root / "masks", {"train": FILMS, "val": 40, "test": 10}, 224)
        flags = {"depth": "frozen,partial", "seeds": SEEDS, "training": {"epochs": EPOCHS}, "device": "cpu"}
        flags |= {"data": {"validation_films": VALIDATION_FILMS}, "explain": {"methods": []}}
        plan = plan_study(load_spec("paper", flags=flags), Sources(root / "films"), RunFolder(root / "run"))
        model = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=2, drop_rate=0.5).eval()
        data = [
            part
            for films in (plan.trained, plan.exam.validation)
            for part in (films.images(), films.targets())
        ]
        # Plain runs share nothing, so every seed costs what the first does.
        theirs = SEEDS * seconds(
            lambda: [
                plain_run(copy.deepcopy(model), each.first.origin.depth, *data)
                for each in plan.exam.candidates
            ]
        )
        keep_freed_memory()  # as `overread study` does
        # All ten runs, with every checkpoint and weight file written.
        training = stages(model.task for model in plan.exam.models)
        ours = seconds(lambda: [run_call(call) for calls in training for call in calls])
    passes = len(plan.exam.models) * EPOCHS * FILMS
    show("Training", "film, epoch and run", ours / passes, "a plain loop", theirs / passes, 3.5)


def plain_epochs(folder):
    model = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=2, drop_rate=0.5).to(DEVICE)
    steps = [v2.RandomHorizontalFlip(), v2.RandomRotation(10), v2.ColorJitter(0.1, 0.1), v2.ToImage()]
    steps += [
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(*map(model.pretrained_cfg.get, ("mean", "std"))),
    ]
    batches = plain_loop.loader(
        ImageFolder(folder, v2.Compose(steps)), 32, torch.device(DEVICE), shuffle=True
    )
    optimiser = torch.optim.Adam(model.parameters(), 1e-5, weight_decay=1e-4)
    for _ in range(EPOCHS):
        for inputs, labels in batches:
            optimiser.zero_grad()
            F.cross_entropy(model(inputs.to(DEVICE, non_blocking=True)), labels.to(DEVICE)).backward()
            optimiser.step()


def whole():
    """One seed of every layer. Ours also validates, and writes its checkpoints and weights."""
    films = 4096 if ON_GPU else 96
    with scratch() as root:
        write_phantoms(root / "films", root / "masks", {"train": films, "val": 40, "test": 10}, 224)
        flags = {"depth": "full", "seeds": 1, "training": {"full": {"epochs": EPOCHS}}}
        flags |= {"data": {"validation_films": VALIDATION_FILMS}, "explain": {"methods": []}}
        plan = plan_study(load_spec("paper", flags=flags), Sources(root / "films"), RunFolder(root / "run"))
        theirs = seconds(lambda: plain_epochs(root / "films/train"))
        keep_freed_memory()
        ours = seconds(plan.exam.models[0].task.ensure)
    passes = EPOCHS * films
    show("Training every layer", "film", ours / passes, "a loop with a DataLoader", theirs / passes, 2)
