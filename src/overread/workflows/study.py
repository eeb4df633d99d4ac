"""`overread study` and `overread train`: an examination that first makes its models."""

from dataclasses import replace
from functools import partial

import torch

from overread.classifier.classifiers import WEIGHTS, Candidate
from overread.compute.cluster import Cluster
from overread.errors import InputError
from overread.evidence.exam import Exam
from overread.films.film_set import FilmSet
from overread.films.splitting import Films
from overread.pooling.held_out import folds_of, source_results
from overread.pooling.start import doubt_from_start, patients_seen
from overread.pooling.strata import balanced, balanced_findings
from overread.progress import say
from overread.runfolder.folder import RunFolder
from overread.runfolder.results import Overview, StudyResults
from overread.runfolder.sources import Balance
from overread.runfolder.weights import publish_weights
from overread.runtime import Runtime
from overread.settings.model import ModelSettings
from overread.settings.spec import Spec
from overread.training.candidates import trained_candidates
from overread.training.grid import grid_of
from overread.training.start import StartWeights
from overread.workflows.reproduce import require_comparable
from overread.workflows.steps.each_finding import Plans, examine_findings, plan_findings
from overread.workflows.steps.examine import examine
from overread.workflows.steps.export import exported_model
from overread.workflows.steps.inputs import Inputs
from overread.workflows.steps.plan import Plan, announce
from overread.workflows.steps.sources import Sources


def plan_study(
    spec: Spec, sources: Sources, folder: RunFolder, cluster: Cluster | None = None, dry_run: bool = False
) -> Plan | Plans:
    """Checks the inputs, decodes the films, and says what the study will cost. A dry run writes nothing."""
    if spec.model != ModelSettings():
        raise InputError(
            "The [model] settings describe a model to audit. A study makes its own, so remove them."
        )
    findings = sources.listing(spec.data).findings
    if len(findings) == 1:  # all that the table has
        spec = spec.model_copy(update={"data": spec.data.model_copy(update={"finding": findings[0]})})
    inputs = Inputs(spec, sources, folder)
    weights = StartWeights(sources.weights) if sources.weights else None
    grid = grid_of(spec, inputs.films.classes, weights)
    if folder.kind == "train" and len(grid) > 1:
        raise InputError(
            "`overread train` makes one model. To compare several recipes, use `overread study`."
        )
    require_comparable(spec, inputs.films.classes, inputs.masks.exists)
    if any(each.repeats[0].remedy.needs_masks for each in grid):
        inputs.masks.require_any(inputs.films.train, "training")
    runtime = Runtime(torch.device(cluster.device)) if cluster else Runtime.named(spec.device)

    by_steps = any(each.repeats[0].recipe.steps for each in grid)
    if spec.data.balance and not by_steps:
        raise InputError("Only a recipe with training.steps draws its films, so no other can balance them.")

    asked = spec.data.balance if by_steps else ("none",)

    def can_read_views(films: Films) -> bool:
        return "content" in films.train.table and films.source.chest_films

    def balance(films: Films) -> tuple[Films, Balance]:
        train, summary = balanced(films.train, asked, can_read_views(films))
        return replace(films, train=train), summary

    def candidates_on(films: Films) -> list[Candidate]:
        return trained_candidates(
            grid, films, inputs.masks, inputs.store, spec.data.seed, spec.probe.region, runtime
        )

    def learned_by(candidates: list[Candidate]) -> FilmSet:
        return inputs.films.train[: max(len(each.first.origin.films or ()) for each in candidates)]

    inputs.decode(dry_run)
    doubt = doubt_from_start(inputs.films, weights, spec.data.held_out)
    if inputs.films.train.is_multilabel:
        train, balances = balanced_findings(inputs.films.train, asked, can_read_views(inputs.films))
        candidates = candidates_on(replace(inputs.films, train=train))
        plans = plan_findings(inputs, candidates, learned_by(candidates), cluster, dry_run, doubt)
        return _with_balances(plans, balances)

    films, summary = balance(inputs.films)
    candidates = candidates_on(films)
    trained = learned_by(candidates)
    exam = inputs.exam(candidates, trained, dry_run)
    seen = patients_seen(inputs.films, weights, spec.data.held_out)
    folds = folds_of(exam, inputs.films, lambda fold: candidates_on(balance(fold)[0])[0].first, seen)
    plan = Plan(inputs, exam, trained, cluster, doubt, balance=summary, folds=folds)
    announce(plan)
    if summary.in_words:
        say(summary.in_words)
    return plan


def _with_balances(plans: Plans, balances: dict[str, Balance]) -> Plans:
    """Says how each finding is balanced, once for those that are alike."""
    by_finding = dict(plans.by_finding)
    findings_by_words: dict[str, list[str]] = {}
    for name, plan in plans.by_finding.items():
        if isinstance(plan, Plan):
            by_finding[name] = replace(plan, balance=balances[name])
            findings_by_words.setdefault(balances[name].in_words, []).append(name)
    for words, findings in findings_by_words.items():
        if words:
            say(f"{', '.join(findings)}: {words}")
    return replace(plans, by_finding=by_finding)


def run_study(plan: Plan | Plans, synthetic: bool = False) -> None:
    results: Overview | StudyResults
    if isinstance(plan, Plans):
        found = examine_findings(plan, partial(_examined, synthetic=synthetic))
        examined = list(found.findings.values())
        results = found.overview
    else:
        examined = [_examined(plan, synthetic)]
        results = examined[0][0]
    folder = plan.inputs.folder
    weights = {
        folder.weights / f"{model.name}.safetensors": model.task.folder / WEIGHTS
        for model in examined[0][1].models
        if model.task
    }
    chosen = exported_model(examined, plan.inputs.spec)
    if chosen:
        weights[folder.model] = chosen
    publish_weights(folder, weights)
    folder.write_results(results)


def _examined(plan: Plan, synthetic: bool) -> tuple[StudyResults, Exam]:
    results = examine(plan, synthetic)
    by_source = source_results(plan.exam, plan.inputs.films, plan.folds)
    return results.model_copy(update={"balance": plan.balance, "sources": by_source}), plan.exam
