"""Signs that a given model is fed as it was trained. The best is `--expect`: its owner's own predictions."""

import posixpath
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd

from overread.data.classes import class_key
from overread.data.folders import as_windows_sees, stem_of, typed_path
from overread.data.label_table import PATH_NAMES
from overread.data.sheets import column, key_of, read_sheet
from overread.errors import InputError
from overread.evidence.classifier import Classifier
from overread.evidence.reading import Reader
from overread.films.film_set import FilmSet
from overread.progress import say

EXPECTED_FILMS = 200
TOLERANCE = 0.01  # in probability
PROBABILITY_NAMES = ("probability", "prob", "score", "prediction", "p")
TRIAL_FILMS, CONSTANT = 32, 0.02
PREPROCESSING = (
    "Check --size, --resize, --keep-aspect, --mean, --std and --classes against the training script."
)


def _probabilities(model: Classifier, films: FilmSet) -> np.ndarray:
    return Reader([model]).logits(films.images(model.device))[model].softmax(dim=1).numpy()


def require_varied_outputs(models: list[Classifier], test: FilmSet) -> None:
    for model in models:
        if (
            not (spread := np.ptp(_probabilities(model, test.sample(TRIAL_FILMS, 0)), axis=0).max())
            >= CONSTANT
        ):
            raise InputError(
                f"{model.name} gives every film nearly the same output (within {spread:.2g}). "
                f"{PREPROCESSING} If they are right, confirm it with --expect."
            )


def confirm_predictions(models: list[Classifier], films: FilmSet, path: Path) -> dict[str, float]:
    """Stops unless the model's probabilities are those in the user's own table."""
    if len(models) != 1:
        raise InputError("--expect checks one checkpoint. Audit it alone once, and then with the others.")
    classes = films.classes
    sheet = read_sheet(path, PATH_NAMES, "a column of paths. Call it path.")
    keys = list(map(key_of, sheet.columns))
    named = {
        target: header
        for header in sheet.columns
        for target, name in enumerate(classes)
        if key_of(header) == key_of(f"p_{name}")
        or (header.casefold().startswith("p_") and class_key(header[2:], classes) == name.casefold())
    }
    if not named and len(classes) == 2:
        named = dict(enumerate([name for name in PROBABILITY_NAMES if name in keys][:1], start=1))
    if not named:
        raise InputError(f"{path} has no column of probabilities. Call it p_{classes[-1]}.")
    expected = pd.DataFrame(
        {
            target: pd.to_numeric(column(sheet, name, path).str.replace(",", "."), errors="coerce")
            for target, name in named.items()
        }
    )
    if (faulty := ~((expected >= 0) & (expected <= 1)).all(axis=1)).any():
        raise InputError(f"{path}, row {faulty.idxmax()}, has a value that is not a probability from 0 to 1.")

    rows = _match(
        column(sheet, next(name for name in PATH_NAMES if name in keys), path),
        films.table["path"].reset_index(drop=True),
    )
    if rows.empty:
        raise InputError(
            f"{path} names none of the films. Give each film's path, or its name if no other has it."
        )
    rows = rows.iloc[:: -(-len(rows) // EXPECTED_FILMS)]
    ours = _probabilities(models[0], films[rows.to_numpy()])[:, list(named)]
    gaps = np.abs(ours - expected.loc[rows.index].to_numpy()).max(axis=1)
    if gaps.max() > TOLERANCE:
        worst = rows.index[gaps.argmax()]
        raise InputError(
            f"{(gaps > TOLERANCE).sum()} of {len(gaps)} films differ from {path} by over "
            f"{TOLERANCE}. Row {worst} "
            f"expects {expected.loc[worst].iloc[-1]:.3f}, and the model gives "
            f"{ours[gaps.argmax(), -1]:.3f}. {PREPROCESSING}"
        )
    say(f"The model reproduces {path.name} on {len(gaps)} films, to {gaps.max():.1g}.")
    return {"films": len(gaps), "largest_gap": float(gaps.max())}


def _match(cells: pd.Series, paths: pd.Series) -> pd.Series:
    """The film for each cell that names just one, by the longest tail that their paths share.

    As in a table of labels, case does not matter, and the file's ending may be left out.
    """
    owners: dict[tuple[str, ...], set[Hashable]] = defaultdict(set)
    for row, path in paths.items():
        for spelling in (path, posixpath.join(posixpath.dirname(path), stem_of(Path(path)))):
            for tail in _tails(spelling):
                owners[tail].add(row)
    found = {}
    for number, cell in cells.items():
        films = next((owners[tail] for tail in _tails(cell) if tail in owners), set())
        if len(films) == 1:
            (found[number],) = films
    return pd.Series(found, dtype=int)


def _tails(path: str) -> list[tuple[str, ...]]:
    """Longest first."""
    parts = as_windows_sees(typed_path(path)).split("/")
    return [tuple(parts[start:]) for start in range(len(parts))]
