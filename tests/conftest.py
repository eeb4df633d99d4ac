import os
import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from typer.testing import CliRunner

from overread.cli.main import app
from overread.data.phantoms import write_phantoms

pytest_plugins = ["browsers"]

# A real pretrained timm ResNet, small enough to train in a moment.
TINY = """
arch = ["test_resnet"]
[data]
image_size = 64
[training]
epochs = 3
batch_size = 8
learning_rate = 1e-4
head_learning_rate = 3e-3
bfloat16 = false  # so that every machine trains alike
[probe]
pairs = 12
detail_pairs = 2
[explain]
films_per_class = 2
backgrounds = 2
steps = 4
most_steps = 24
every_run = true
quality_films = 0
permutations = 2
"""


SLOWEST_FIRST = [
    "test_study.py",
    "test_train_and_predict.py",
    "test_any_model.py",
    "test_remedies.py",
    "test_cluster.py",
    "test_audit.py",
    "test_models.py",
]


def pytest_collection_modifyitems(items):
    """A worker takes a file at a time, so a slow file that starts late would leave the other idle."""
    place = {name: rank for rank, name in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: place.get(item.path.name, len(place)))
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="It needs an NVIDIA GPU, and there is none."))


@pytest.fixture
def no_report(monkeypatch):
    """Drawing it takes a third of a small study's time."""
    monkeypatch.setattr("overread.report.page.write_report", lambda folder, *_, **__: folder.read_results())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("OVERREAD_TEST_DATA", "missing"))
    if not folder.is_dir():
        pytest.skip("OVERREAD_TEST_DATA names no folder")
    return folder


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Fills a folder that all of xdist's workers share."""
    own = tmp_path_factory.getbasetemp()
    root = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def folder(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                fill(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return folder


@pytest.fixture(scope="session")
def phantoms(made_once):
    def fill(root):
        write_phantoms(root / "films", root / "masks", {"train": 32, "val": 40, "test": 24}, 64)
        (root / "tiny.toml").write_text(TINY)

    return made_once("phantoms", fill)


@pytest.fixture(scope="session")
def cli():
    def run(*arguments, status=0):
        result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def study_arguments(phantoms):
    def arguments(out, *more, data=phantoms / "films"):
        return [
            "study",
            data,
            "--out",
            out,
            "--config",
            phantoms / "tiny.toml",
            "--masks",
            phantoms / "masks",
            *more,
        ]

    return arguments


@pytest.fixture(scope="session")
def finished(cli, study_arguments, made_once):
    """Three depths by three seeds. Tests that change it work on `finished_copy`."""

    def fill(out):
        cli(*study_arguments(out, "--set", "explain.quality_films=1"))
        cli("blind", out, "--out", out.with_name("sent"))

    return made_once("finished", fill)


@pytest.fixture
def finished_copy(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "run"))
