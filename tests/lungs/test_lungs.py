import errno
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import overread as ov
from overread.data.framing import Framing
from overread.data.masks import read_mask
from overread.data.phantoms import draw_phantom
from overread.lungs.plausibility import implausible
from overread.lungs.segment import WEIGHTS, segment_lungs
from overread.streams import stream_seed


def dice(first, second):
    return 2 * (first & second).sum(axis=(-2, -1)) / (first.sum(axis=(-2, -1)) + second.sum(axis=(-2, -1)))


def test_the_weights_fit_in_the_package():
    assert WEIGHTS.stat().st_size < 4e6


def test_segment_writes_a_mask_at_each_images_size_and_counts_the_implausible(cli, tmp_path):
    film, lungs = draw_phantom(np.random.default_rng(0), 224, opacity=True, marker=True)
    (tmp_path / "in").mkdir()
    Image.fromarray((film * 255).astype(np.uint8)).resize((300, 260)).save(tmp_path / "in/chest.jpg")
    Image.new("L", (50, 50), 90).save(tmp_path / "in/blank.png")
    for _ in range(2):
        printed = cli("segment", tmp_path / "in", "--out", tmp_path / "masks")
    assert "Wrote 2 masks" in printed
    assert "1 of them implausible" in printed
    assert Image.open(tmp_path / "masks/chest.png").size == (300, 260)
    assert dice(read_mask(tmp_path / "masks/chest.png", Framing(224)), lungs) > 0.85


def test_films_of_many_sizes_get_their_own_masks_across_batches_and_past_an_unreadable_one(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(18):
        film, _ = draw_phantom(np.random.default_rng(number), 96, opacity=False, marker=False)
        picture = Image.fromarray((film * 255).astype(np.uint8)).resize((90 + number, 120 - number))
        picture.save(tmp_path / f"in/{number:02}.png")
    (tmp_path / "in/07b.png").write_bytes(b"no picture")
    assert "other 18 masks" in cli("segment", tmp_path / "in", "--out", tmp_path / "masks", status=2)
    for path in (tmp_path / "in").glob("??.png"):
        alone = segment_lungs(ov.read_image(path)[None, None])[0].numpy()
        assert dice(np.asarray(Image.open(tmp_path / "masks" / path.name)) > 0, alone) > 0.999


def test_segment_never_writes_over_a_film(cli, tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "film.png")
    before = (tmp_path / "film.png").read_bytes()
    (tmp_path / "in").mkdir()
    shutil.copy(tmp_path / "film.png", tmp_path / "in")
    assert "not one of overread's masks" in cli("segment", tmp_path / "in", "--out", tmp_path, status=2)
    assert "own folder" in cli("segment", tmp_path / "film.png", "--out", tmp_path, status=2)
    assert (tmp_path / "film.png").read_bytes() == before


@pytest.mark.parametrize(
    ("left", "right", "fault"),
    [(25, 25, ""), (0, 0, "empty"), (2, 2, "too small"), (30, 0, "one region"), (30, 5, "lopsided")],
)
def test_plausibility(left, right, fault):
    mask = np.zeros((100, 100), bool)
    mask[20:80, 10 : 10 + left] = mask[20:80, 55 : 55 + right] = True
    assert implausible(mask, 1.0 - mask) == fault
    assert implausible(mask, 1.0 * mask) == (fault or "no darker than the spine")


@pytest.mark.real_films
def test_dice_on_kermanys_test_films(real_data):
    films = sorted((real_data / "kermany/test").glob("*/*.jpeg"))
    masks = ov.segment_lungs(np.stack([ov.read_image(film) for film in films])[:, None]).numpy()
    truth = np.stack(
        [read_mask(real_data / "kermany-lungs" / f"{film.stem}.png", Framing(224)) for film in films]
    )
    assert len(films) == 624
    assert dice(masks, truth).mean() >= 0.96


def test_segment_on_a_full_disk_spoils_no_mask_and_resumes(cli, phantoms, tmp_path, monkeypatch):
    arguments = ("segment", phantoms / "films/test/normal/test-0000.png", "--out", tmp_path)
    cli(*arguments)
    before = (tmp_path / "test-0000.png").read_bytes()

    def fill_the_disk(image, path, *_, **__):
        path.write_bytes(b"")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(Image.Image, "save", fill_the_disk)
        cli(*arguments, status=1)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    assert "Wrote 1 masks" in cli(*arguments)


@pytest.mark.real_films
def test_dice_on_the_adults_who_were_kept_out(real_data):
    root = real_data / "adult-lungs"
    films = pd.read_csv(root / "films.csv", dtype=str)
    patients = sorted(films["patient"].unique(), key=lambda patient: stream_seed("adults", patient))
    films = films[films["patient"].isin(patients[: len(patients) // 3])]
    masks = ov.segment_lungs(np.stack([ov.read_image(root / path) for path in films["path"]])[:, None])
    scores = dice(masks.numpy(), np.stack([read_mask(root / path, Framing(256)) for path in films["mask"]]))
    assert len(scores) == 23
    assert scores.mean() >= 0.95
    assert scores.min() >= 0.85
