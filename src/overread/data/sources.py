"""Telling what kind of data a path holds."""

from pathlib import Path

from overread.data.folders import read_folders
from overread.data.listing import Listing
from overread.data.mnist import is_mnist, read_mnist
from overread.errors import InputError


def list_films(source: Path) -> Listing:
    if not source.is_dir():
        raise InputError(
            f"{source} is not a folder. Give a folder of class folders, or of MNIST's idx files."
        )
    return (read_mnist(source) if is_mnist(source) else read_folders(source)).with_digests()
