"""Films for which an audited model gives NaN or infinity. They are named and counted, and get no call."""

import numpy as np
import pandas as pd

from overread.arrays import chunks
from overread.classifier.classifiers import Classifier
from overread.errors import InputError
from overread.evidence.batch_runner import BatchRunner
from overread.films.film_set import FilmSet
from overread.progress import say, track
from overread.runfolder.tables import replace_tables
from overread.workflows.steps.inputs import Inputs

MOST_UNSCORED = 0.01  # of a class, before they could flatter the figures
NAMED = 5


def films_without_score(models: list[Classifier], inputs: Inputs, may_be_none: bool = False) -> pd.DataFrame:
    """The rows of the validation, test and external films that any of the models gives no score for."""
    film_sets = [inputs.films.validation, inputs.films.test]
    if inputs.external:
        film_sets.append(inputs.external.test)
    runners = [BatchRunner([model]) for model in models]
    unscored = pd.concat([films.table[~_are_scored(runners, films)] for films in film_sets if len(films)])
    if unscored.empty and may_be_none:
        return unscored
    if unscored.empty:
        raise InputError(
            "The model's outputs are finite for the films as they are, but not once they are edited or "
            "explained. Look for a division by zero, or audit it with --set probe.pairs=0."
        )
    examples = ", ".join(unscored["path"].head(NAMED))
    say(f"The model gives no score for {len(unscored):,} films, such as {examples}. They are left out.")
    return unscored


def _are_scored(runners: list[BatchRunner], films: FilmSet) -> np.ndarray:
    finite = np.ones(len(films), bool)
    for runner in runners:
        for part in track(chunks(len(films), runner.batch_size), "Looking for films with no score"):
            (logits,) = runner.logits(films[part].images(runner.device)).values()
            finite[part] &= logits.isfinite().all(dim=1).numpy()
    return finite


def doubt_from_unscored(inputs: Inputs) -> tuple[str, str] | None:
    """They may be the hardest films, so more than a few stand in the way of a pass."""
    unscored = inputs.unscored
    if unscored is None:
        return None
    test = inputs.films.test
    counts = np.bincount(unscored.query("split == 'test'")["target"], minlength=len(test.classes))
    if (counts / (counts + test.per_class)).max() <= MOST_UNSCORED:
        return None
    note = f"The model gave no score for {counts.sum():,} of the test films, which are left out."
    return note, "Mend the model, so that it scores the films in tables/unscored_films.csv."


def record_unscored(inputs: Inputs) -> None:
    rows = None if inputs.unscored is None else inputs.unscored[["path", "label", "split"]]
    replace_tables(inputs.folder.tables, {"unscored_films": rows})
