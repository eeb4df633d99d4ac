"""Sources trained on against sources tested on: `python bench/travel.py DATA OUT [MODEL...]`.

DATA holds kermany/, rsna/, nih/ and nih-reversed/. A model is named as in MODELS, by its preset and sources.
It is that of `overread train --out OUT/MODEL`, without its twins and its audit, at its own threshold.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from overread.api.arguments import held
from overread.api.training import training_spec
from overread.cli.allocator import keep_freed_memory
from overread.data.metadata import SOURCE
from overread.evidence.performance import auc_of, class_rates
from overread.pooling.joining import source_name
from overread.report.wording import with_span
from overread.workflows.steps.inputs import Inputs
from overread.workflows.steps.sources import Sources
from overread.workflows.study import plan_study

PATHS = {
    "kermany": "kermany",
    "rsna": "rsna/opacity.csv",
    "nih": "nih",
    "nih-reversed": "nih-reversed/labels.csv",
}
READING = {"nih": {"finding": "Pneumonia", "blank": "drop"}}
MODELS = ("quick-kermany", "quick-rsna", "quick-kermany+rsna", "thorough-kermany", "thorough-rsna")


def trained(data, folder, preset, names):
    first, *others = (data / PATHS[name] for name in names)
    spec = training_spec(preset, None, {"seeds": 1})
    return plan_study(spec, Sources(first, more_data=tuple(others)), folder)


def scored(exam):
    model = exam.candidates[0].first
    for task in exam.scoring_tasks([model]):
        task.ensure()
    return exam.scores(model)


def figures(scores):
    rates = class_rates([scores])
    row = {"films": len(scores), "auc": with_span(auc_of(scores.findings))}
    row |= {name: with_span(rate, ".0%") for name, rate in rates.items()}
    for view in ("AP", "PA") if "view" in scores.table else ():
        well = (scores.targets == 0) & (scores.table["view"] == view).to_numpy()
        if well.any():
            row[f"specificity {view}"] = f"{np.mean(scores.calls[well] == 0):.0%}"
    return row


def main(data, out, models):
    rows = []
    for model in models:
        preset, sources = model.split("-", 1)
        names = sources.split("+")
        with held(out / model, "train") as folder:
            plan = trained(data, folder, preset, names)
            for name in PATHS:
                scores = at_home(plan, names, name) if name in names else elsewhere(plan, data, preset, name)
                rows.append({"preset": preset, "trained on": sources, "tested on": name} | figures(scores))
    print(pd.DataFrame(rows).fillna("").to_string(index=False))


def at_home(plan, names, name):
    """The test films of a source that it learned from."""
    scores = scored(plan.exam)
    if len(names) == 1:
        return scores
    own = plan.exam.films.table[SOURCE].to_numpy() == source_name(names.index(name))
    return replace(scores[own], threshold=scores.threshold)


def elsewhere(plan, data, preset, name):
    """As `--external` scores it: all its films but the odd ones. Of Kermany's, only the test films."""
    path = data / PATHS[name] / ("test" if name == "kermany" else "")
    spec = training_spec(preset, None, {"seeds": 1, "external": READING.get(name, {})})
    inputs = Inputs(spec, replace(plan.inputs.sources, external=path), plan.inputs.folder)
    inputs.decode()
    return scored(inputs.exam(plan.exam.candidates, plan.trained).external)


if __name__ == "__main__":
    keep_freed_memory()
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or MODELS)
