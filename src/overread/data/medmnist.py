"""MedMNIST's .npz files."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from overread.data.grey import LUMA
from overread.data.labels import parse_labels
from overread.data.listing import MAX_ARRAY_BYTES, SPLIT_NAMES, Listing, array_listing
from overread.errors import InputError

PARTS = ("train", "val", "test")
OTHER_ORGANS = re.compile(r"(?!pneumonia|chest)[a-z]+mnist")


def read_medmnist(path: Path) -> Listing:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_BYTES:
                raise ValueError(f"it unpacks past the limit of {MAX_ARRAY_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            parts = {
                SPLIT_NAMES[part]: _checked(arrays[f"{part}_images"], arrays[f"{part}_labels"])
                for part in PARTS
            }
        listing = array_listing(path, parts, chest_films=not OTHER_ORGANS.match(path.name.lower()))
    except (OSError, KeyError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read: {error}. It needs train_, val_ and test_images of 8-bit pictures, "
            "and labels with one class for each."
        ) from error
    return listing.with_table(listing.table.assign(label=parse_labels(listing.table["label"])))


def _checked(images: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (3,)):
        raise ValueError(f"its images are {images.dtype} of shape {images.shape}")
    if labels.size != len(images):
        raise ValueError(f"it has {labels.size} labels for {len(images)} images")
    if images.ndim == 4:
        images = np.stack([np.rint(image @ LUMA).astype(np.uint8) for image in images])
    return images, labels.ravel()
