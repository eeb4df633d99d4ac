"""The text of a file that a user saved."""

import gzip
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from overread.errors import InputError

MAX_BYTES = 500_000_000
ENCODINGS = [
    "utf_8",
    "utf_16",
    "cp1252",
]  # what editors and spreadsheets write; more would invite wrong guesses


def read_text(path: Path) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path} is past the limit of {MAX_BYTES:,} bytes. Keep only the rows and columns you need."
        )
    text = from_bytes(content, cp_isolation=ENCODINGS, threshold=10).best()
    if text is None:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    return str(text).removeprefix("\ufeff")
