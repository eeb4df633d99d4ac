"""Reading unlabelled films a batch at a time, with a reason for each one that is not to be scored."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from overread.arrays import chunks
from overread.data.framing import Framing, in_8_bits
from overread.devices import read_ahead
from overread.films.pixels import MAX_THREADS
from overread.imaging.grey import UnreadableError, is_nearly_flat
from overread.imaging.headers import why_not_scored
from overread.imaging.images import read_as_stored
from overread.measures import duplicates
from overread.progress import track
from overread.screening.film_screen import screen_films
from overread.settings.films import SourceSettings

FILMS_AT_ONCE = 96
THUMBNAIL = Framing(duplicates.SIDE)  # as an audit screens them
# The film as the model takes it, and its thumbnail; or what is wrong with the file.
Film = tuple[np.ndarray, np.ndarray] | str


@dataclass(frozen=True)
class Batch:
    problems: list[str]  # for each file; "" for one that can be scored
    pixels: np.ndarray  # of those that can, as the model takes them


def screened_batches(
    paths: Sequence[Path], framing: Framing, settings: SourceSettings, device: torch.device
) -> Iterator[Batch]:
    """`device` is the one that scores them, and the next batch is read meanwhile if it is a GPU."""
    read = partial(_read, framing=framing, views=settings.views)
    parts = chunks(len(paths), FILMS_AT_ONCE)
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:

        def decode(part: slice) -> list[Film]:
            # To start a thread takes about as long as to read a small film.
            return list(pool.map(read, paths[part]) if len(paths) > 1 else map(read, paths))

        for films in track(read_ahead(decode, parts, device), "Scoring films", len(parts)):
            yield _screened(films, settings)


def _read(path: Path, framing: Framing, views: str) -> Film:
    reason = why_not_scored(path, views)
    if reason:
        return reason
    try:
        film = in_8_bits(read_as_stored(path))
    except UnreadableError as error:
        return f"unreadable: {error.cause}"
    thumbnail = THUMBNAIL.film(film)
    return "nearly blank" if is_nearly_flat(thumbnail) else (framing.film(film), thumbnail)


def _screened(films: list[Film], settings: SourceSettings) -> Batch:
    problems = [each if isinstance(each, str) else "" for each in films]
    read = {place: each for place, each in enumerate(films) if not isinstance(each, str)}
    if read and settings.odd_films == "drop":
        postures, _ = screen_films(np.stack([thumbnail for _, thumbnail in read.values()]))
        for place, posture in zip(read, postures.tolist(), strict=True):
            problems[place] = posture
    return Batch(problems, np.array([film for place, (film, _) in read.items() if not problems[place]]))
