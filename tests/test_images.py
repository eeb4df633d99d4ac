import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import overread as ov
from overread.data.framing import Framing
from overread.data.masks import read_mask

RAMP = np.linspace(0, 1, 24 * 32).reshape(24, 32)
GREY = np.rint(RAMP * 255).astype(np.uint8)


def write_png(path, width, height, depth, colour_type, rows):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_every_8_bit_mode_gives_the_same_grey(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "film.png")
    film = ov.read_image(tmp_path / "film.png")
    assert film.dtype == np.float32
    assert np.array_equal(film, GREY.astype(np.float32) / 255)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_modes(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "film.JPG", quality=98)
    assert ov.read_image(tmp_path / "film.JPG") == pytest.approx(RAMP, abs=0.02)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_grey_spans_the_values_it_holds(tmp_path, suffix, bits):
    Image.fromarray(np.rint(7 + RAMP * (2**bits - 8)).astype(np.uint16)).save(tmp_path / f"film.{suffix}")
    assert ov.read_image(tmp_path / f"film.{suffix}") == pytest.approx(RAMP, abs=1e-3)


@pytest.mark.parametrize(("colour_type", "greys", "alphas"), [(2, 3, 0), (6, 3, 1), (4, 1, 1)])
def test_16_bit_colour_keeps_its_low_bits(tmp_path, colour_type, greys, alphas):
    values = np.stack([np.rint(RAMP * 1023)] * greys + [np.full_like(RAMP, 65535)] * alphas, axis=-1)
    write_png(tmp_path / "film.png", 32, 24, 16, colour_type, values.astype(">u2"))
    assert ov.read_image(tmp_path / "film.png") == pytest.approx(RAMP, abs=1e-3)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "film.jpeg", exif=exif, quality=98)
    assert ov.read_image(tmp_path / "film.jpeg") == pytest.approx(RAMP, abs=0.02)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_or_empty_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"film.{suffix}"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ov.InputError, match=f"film.{suffix} cannot be read"):
        ov.read_image(path)


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_an_image_past_the_pixel_limit_is_refused_from_its_header(tmp_path, side):
    write_png(tmp_path / "huge.png", side, side, 8, 0, [])
    with pytest.raises(ov.InputError, match="limit of 80,000,000 pixels"):
        ov.read_image(tmp_path / "huge.png")


def test_a_mask_is_the_same_however_it_was_saved(tmp_path):
    mask = np.zeros((32, 32), bool)
    mask[4:20, 8:16] = True
    soft = np.where(mask, 240, 0)
    soft[3, 8:16] = 60
    forms = [
        mask,
        mask.astype(np.uint8),
        mask.astype(np.uint16),
        soft.astype(np.uint8),
        np.kron(mask, np.full((4, 2), 255, np.uint8)),
    ]
    for form in forms:
        Image.fromarray(form).save(tmp_path / "mask.png")
        assert np.array_equal(read_mask(tmp_path / "mask.png", Framing(32)), mask)
