"""The attribution job: one costly method's maps of one run, written as they are made."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from overread.arrays import ArrayWriter, chunks
from overread.progress import track
from overread.study.context import Study
from overread.study.evaluate import evaluation_key, logits_of
from overread.study.explainers import Explainer, magnitude, reference_films
from overread.study.films import identity
from overread.study.grid import Run
from overread.study.spec import METHOD_NAMES, Method
from overread.study.store import job_key, write_json
from overread.study.views import inputs_of

FILMS_AT_ONCE = 20
EFFORT = {
    "deep_shap": ["backgrounds"],
    "gradient_shap": ["backgrounds", "samples"],
    "integrated_gradients": ["steps"],
}


def method_inputs(study: Study, run: Run, method: Method) -> dict[str, Any]:
    """All that decides a method's map of a film."""
    effort = {name: getattr(study.spec.explain, name) for name in EFFORT.get(method, [])}
    return {
        "model": evaluation_key(study, run),
        "method": method,
        "references": identity(reference_films(study)),
    } | effort


def attribution_key(study: Study, run: Run, method: Method) -> str:
    return job_key("attribute", **method_inputs(study, run, method), films=identity(study.explained))


def attribute(study: Study, run: Run, method: Method) -> Path:
    """Every explained film for its true class, then the misread ones again for the predicted class.

    The first paper scores the predicted class. Twins must explain the same class, so they use the true one.
    """

    def job(folder: Path) -> None:
        films = study.explained
        true = films["target"].to_numpy()
        predicted = logits_of(study, run)[study.films.test.index.get_indexer(films.index)].argmax(axis=1)
        misread = np.flatnonzero(predicted != true)
        rows, targets = np.r_[: len(films), misread], torch.from_numpy(np.r_[true, predicted[misread]])
        predicted_rows = np.arange(len(films))
        predicted_rows[misread] = np.arange(len(films), len(rows))

        explain, residuals, changes = Explainer(study, run, study.trained(run)), [], []
        with (
            ArrayWriter(folder / "magnitude.npy", len(rows)) as sizes,
            ArrayWriter(folder / "signed.npy", len(rows)) as signs,
        ):
            for part in track(
                chunks(len(rows), FILMS_AT_ONCE), f"Explaining {run.name} by {METHOD_NAMES[method]}"
            ):
                maps = explain(
                    method,
                    inputs_of(study, run, films.iloc[rows[part]], None),
                    targets[part],
                    seed=part.start,
                )
                sizes.append(magnitude(maps.values).float().numpy())
                signs.append(
                    (maps.values.sum(dim=1) if maps.values.ndim == 4 else maps.values).float().numpy()
                )
                residuals += maps.residual.tolist()
                changes += maps.change.tolist()
        write_json(
            folder / "rows.json", {"predicted": predicted_rows, "residual": residuals, "change": changes}
        )

    return study.store.ensure(attribution_key(study, run, method), job)
