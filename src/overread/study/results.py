"""Finished jobs to the results: every figure, the findings and the recommendation."""

from typing import Any

import numpy as np
import pandas as pd

from overread.measures.classification import areas
from overread.measures.intervals import Resampling
from overread.progress import track
from overread.study import commands, provenance
from overread.study.abilities import abilities_of, methods_of
from overread.study.advice import recommend
from overread.study.checks import check_data
from overread.study.comparisons import ALPHA, FEWEST_SEEDS, MARGINS, compare
from overread.study.context import Study
from overread.study.evaluate import logits_of
from overread.study.films import rarest_patients
from overread.study.findings import RULES, Finding, Grounds, findings_of
from overread.study.focus import chance_focus
from overread.study.folder import Results
from overread.study.grid import Candidate, Run
from overread.study.lung_masks import LungMasks
from overread.study.probe import Probe
from overread.study.summary_accuracy import summarise_accuracy, summarise_subgroups
from overread.study.summary_boxes import summarise_boxes
from overread.study.summary_explanations import summarise_agreement, summarise_quality
from overread.study.summary_external import ExternalResults
from overread.study.summary_focus import summarise_focus, welch_table
from overread.study.summary_probes import summarise_probes
from overread.study.summary_twins import quality_against_consistency, summarise_twins
from overread.study.train import history_of


def gather_results(
    study: Study, lungs: LungMasks | None, probe: Probe | None, external: Study | None, confirmed: bool
) -> Results:
    patients = Resampling(study.films.test["group"].to_numpy())
    chance = chance_focus(study, lungs) if lungs else pd.DataFrame()
    elsewhere = external and ExternalResults(external)
    grounds = Grounds(
        rarest_patients(study.films.test),
        lungs.usable_share if lungs else 1,
        _doubt(study),
        study.feeding_assumed and not confirmed,
    )
    candidates: list[dict[str, Any]] = []
    replicates = {}
    for candidate in track(study.candidates, "Measuring"):
        accuracy, measures = summarise_accuracy(study, candidate, patients)
        summary, lung_share = _summarise(study, lungs, chance, candidate, patients)
        summary |= accuracy
        replicates[candidate.name] = {
            name: measures[name].replicates for name in ("auc", "accuracy")
        } | lung_share
        summary["probes"] = probe and summarise_probes(probe, candidate)
        summary["external"] = elsewhere and elsewhere.summarise(candidate, measures)
        candidates.append(summary | {"findings": findings_of(summary, grounds)})

    improving = {each["name"] for each in candidates if each["still_improving"]}
    # An audit compares these very models, and not the recipes that made them.
    comparisons = compare(replicates, improving, patients, 1 if study.given else FEWEST_SEEDS)
    checks = check_data(study.films.source, not study.given, study.spec.data.odd_films == "drop")
    advice = recommend(
        {each["name"]: each["findings"] for each in candidates}, comparisons, checks["findings"]
    )
    return {
        "checks": checks,
        "recommendation": advice | commands.next_commands(study, advice["leader"], candidates),
        "rules": {"findings": RULES, "margins": MARGINS, "alpha": ALPHA},
        "candidates": candidates,
        "comparisons": comparisons,
        "welch": welch_table(study, lungs) if lungs and not study.given else [],
        "quality_against_consistency": quality_against_consistency(candidates),
        "data": provenance.describe_data(study, lungs),
        "external_data": elsewhere and elsewhere.describe(),
        "settings": study.spec.model_dump(exclude={"changes"}),
        "command": commands.repeat_command(study),
        "software": provenance.describe_software(study.job_device),
    }


def _doubt(study: Study) -> Finding | None:
    """Why the test films may flatter any model."""
    films = study.films
    if (films.test["posture"] != "").any():
        return Finding(
            "inconclusive", note="Some test films are odd.", to_settle="Leave data.odd_films at drop."
        )
    if not study.given:
        return None
    if films.test["group"].isin(films.listing.table.query("split != 'test'")["group"]).any():
        return Finding(
            "inconclusive",
            note="Some test patients or pictures are also in another split, so the model may have seen them.",
            to_settle="Take them out of the test split.",
        )
    if (
        (films.source.table["split"] == "test").any()
        or study.knows_training_films
        or study.spec.data.held_out
    ):
        return None
    return Finding(
        "inconclusive",
        note="The data has no test split, so the model may have seen these films.",
        to_settle="If it saw neither them nor their patients, give --held-out.",
    )


def _summarise(
    study: Study, lungs: LungMasks | None, chance: pd.DataFrame, candidate: Candidate, patients: Resampling
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    first = candidate.repeats[0]
    methods, runs = methods_of(study, first), {run: _describe_run(study, run) for run in candidate.runs}
    focus = (
        {method: summarise_focus(study, lungs, chance, candidate, method) for method in methods}
        if lungs
        else {}
    )
    replicates = {"lung_share": focus["grad_cam"][1]} if "grad_cam" in focus else {}
    summary = {
        "name": candidate.name,
        "arch": first.blueprint.arch,
        "depth": candidate.depth,
        "remedy": first.remedy,
        "recipe": first.recipe.model_dump() | {"films": len(study.films.training(first.recipe.films))},
        "preprocessing": first.blueprint.model_dump(include={"mean", "std"}),
        "seeds": len(candidate.repeats),
        "still_improving": any(runs[run]["still_improving"] for run in candidate.repeats),
        "runs": list(runs.values()),
        "subgroups": summarise_subgroups(study, candidate, patients),
        "boxes": summarise_boxes(study, candidate),
        "methods": methods,
        "deep_shap_lacks": abilities_of(study, first).deep_shap_lacks,
        "focus": {method: each for method, (each, _) in focus.items()},
        "quality": {method: summarise_quality(study, candidate, method) for method in methods},
        "method_agreement": summarise_agreement(study, candidate),
        **summarise_twins(study, candidate),
    }
    return summary, replicates


def _describe_run(study: Study, run: Run) -> dict[str, Any]:
    logits, labels = logits_of(study, run), study.films.test["target"].to_numpy()
    return {
        "name": run.name,
        "seed": run.seed,
        "order": run.order,
        "dropout": run.blueprint.dropout,
        "job": study.training_keys[run],
        "accuracy": (logits.argmax(axis=1) == labels).mean(),
        "auc": areas(logits, labels, np.ones((1, len(labels))))[0, 0],
    } | history_of(study, run)
