"""`overread audit`: an examination of the user's own models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from overread.acceptance.overview import refused, require_any
from overread.classifier.assumptions import announce_config
from overread.classifier.cards import Card, write_cards
from overread.classifier.classifiers import Candidate, Classifier, classifier_of
from overread.classifier.config import PREPROCESSING, ModelConfig
from overread.classifier.loaded import LoadedModel
from overread.classifier.resolve import resolve
from overread.classifier.user import user_config
from overread.confirmation.expected import confirm_predictions
from overread.confirmation.trial import TrialFilms, TrialRunner, require_plausible
from overread.data.classes import number_classes, require_true_classes
from overread.data.framing import Framing
from overread.data.own_framing import Transform
from overread.errors import InputError, NotFiniteError
from overread.evidence.exam import Exam
from overread.films.splitting import Films, were_seen
from overread.heads.views import head_of, view_of
from overread.models.weights import Provenance
from overread.runfolder.folder import RunFolder
from overread.runfolder.jobs import fingerprint
from overread.runfolder.results import StudyResults
from overread.runtime import Runtime
from overread.settings.spec import Spec
from overread.workflows.steps.each_finding import Plans, announce_findings, examine_findings, planned
from overread.workflows.steps.examine import examine
from overread.workflows.steps.export import audit_card
from overread.workflows.steps.finding_inputs import FindingInputs, for_finding
from overread.workflows.steps.head_outputs import configs_by_finding
from overread.workflows.steps.inputs import Inputs
from overread.workflows.steps.plan import Plan, announce
from overread.workflows.steps.sources import Sources
from overread.workflows.steps.unscored import doubt_from_unscored, films_without_score, record_unscored

NOT_CONFIRMED = (
    "It is not confirmed that films were prepared as the model needs. "
    "--expect checks that against a table of your own predictions."
)


@dataclass(frozen=True)
class Audit:
    """What is to be audited, on which films, and where the results go."""

    spec: Spec
    sources: Sources
    folder: RunFolder
    models: Sequence[LoadedModel]
    transform: Transform | None = None
    expect: Path | None = None


def run_audit(audit: Audit, dry_run: bool = False) -> None:
    """The caller holds the folder. A dry run checks the models and the films, and writes nothing."""
    if audit.spec.remedy != ["none"]:
        raise InputError("A remedy is a way to train, so it belongs to `overread study`.")
    if audit.spec.data.asks_for_several:
        _audit_head(audit, dry_run)
    else:
        _audit_models(audit, dry_run)


def _resolve_configs(audit: Audit) -> list[ModelConfig]:
    spec = audit.spec
    listing = audit.sources.listing(spec.data)
    require_true_classes(listing, spec.data.positive)
    _, classes = number_classes(listing.table["label"], spec.data.positive)
    if len(classes) > 2 and spec.operating.threshold:
        raise InputError("--threshold, --sensitivity and --prevalence need two classes. Leave them out.")
    return [resolve(model, user_config(spec, audit.transform), classes=classes) for model in audit.models]


def _audit_models(audit: Audit, dry_run: bool) -> None:
    configs = _resolve_configs(audit)
    inputs = _list_films(audit, configs)
    runtime = Runtime.named(audit.spec.device)
    trial_films = cache(partial(TrialFilms.of, inputs.films, inputs.framing))
    for model, config in zip(audit.models, configs, strict=True):
        announce_config(model, config)
        # A model of a rare finding may rightly stay near zero, which its owner's table can show.
        if not audit.expect:
            require_plausible(TrialRunner(model, config, runtime), trial_films)

    inputs.decode(dry_run)
    classifiers = [classifier_of(*each, runtime) for each in zip(audit.models, configs, strict=True)]
    plan = _plan(audit, inputs, classifiers, dry_run)
    announce(plan)
    if dry_run:
        return
    if audit.expect:
        runner = TrialRunner(audit.models[0], configs[0], runtime)
        expected = confirm_predictions(runner, inputs.films, audit.expect, audit.spec.model.tolerance)
        plan = replace(plan, expected=expected)
    results, exam = _examine(audit, plan)
    write_cards(audit.folder, _cards(audit, results, exam, audit.spec))
    audit.folder.write_results(results)


def _audit_head(audit: Audit, dry_run: bool) -> None:
    """The same steps, for each finding of one model."""
    (model,) = audit.models
    findings = configs_by_finding(model, audit.spec, audit.transform, audit.sources.listing(audit.spec.data))
    configs = {name: each for name, each in findings.items() if isinstance(each, ModelConfig)}
    errors = {name: each if isinstance(each, InputError) else None for name, each in findings.items()}
    first = next(iter(configs.values()))
    inputs = _list_films(audit, [first])
    runtime = Runtime.named(audit.spec.device)
    announce_config(model, first)
    runner = TrialRunner(model, first, runtime)
    for name, config in configs.items():
        try:
            trial_films = cache(partial(TrialFilms.of, FindingInputs(inputs, name).films, inputs.framing))
            require_plausible(runner.for_config(config), trial_films, least_spread=0)  # a rare one stays low
        except InputError as error:
            errors[name] = refused(name, error)
    require_any(errors)

    inputs.decode(dry_run)
    head = head_of(model, first, runtime)

    def plan_of(own: FindingInputs) -> Plan:
        return _plan(audit, own, [view_of(head, configs[own.name])], dry_run)

    plans = Plans(inputs, planned(inputs, errors, inputs.films.train, plan_of, dry_run))
    announce_findings(plans, inputs.films.train[:0])
    if dry_run:
        return
    examined = examine_findings(plans, partial(_examine, audit))
    cards = []
    for name, (results, exam) in examined.findings.items():
        own = _cards(audit, results, exam, for_finding(audit.spec, name))
        write_cards(audit.folder.of_finding(name), own)
        cards += own
    write_cards(audit.folder, cards)
    audit.folder.write_results(examined.overview)


def _examine(audit: Audit, plan: Plan) -> tuple[StudyResults, Exam]:
    """Without any films that a model gives no score for."""
    inputs = plan.inputs
    try:
        results = examine(plan)
    except NotFiniteError:
        # A head's findings may each lack other scores, so they can no longer share its passes.
        classifiers = [replace(each.first, head=None) for each in plan.exam.candidates]
        is_shared = any(each.head for each in plan.exam.models)
        unscored = films_without_score(classifiers, inputs, may_be_none=is_shared)
        if len(unscored):
            inputs.leave_out_unscored(unscored)
        plan = replace(_plan(audit, inputs, classifiers), expected=plan.expected)
        results = examine(plan)
    record_unscored(inputs)
    return results, plan.exam


def _cards(audit: Audit, results: StudyResults, exam: Exam, spec: Spec) -> list[tuple[str, Card]]:
    return [
        (model.digest, audit_card(results, exam, place, spec)) for place, model in enumerate(audit.models)
    ]


def _list_films(audit: Audit, configs: list[ModelConfig]) -> Inputs:
    framing = _shared_framing(audit, configs)
    spec = audit.spec.model_copy(
        update={
            "data": audit.spec.data.model_copy(update={"image_size": framing.size}),
            "model": audit.spec.model.model_copy(
                update={name: getattr(framing, name) for name in ("resize", "keep_aspect", "interpolation")}
            ),
        }
    )
    seen = Provenance(
        frozenset().union(*(model.provenance.seen for model in audit.models)),
        frozenset().union(*(model.provenance.pictures for model in audit.models)),
    )
    return Inputs(spec, audit.sources, audit.folder, seen, framing)


def _shared_framing(audit: Audit, configs: list[ModelConfig]) -> Framing:
    framings = [
        config.input.framing(audit.transform or model.stated.transform)
        for model, config in zip(audit.models, configs, strict=True)
    ]
    if len(set(map(fingerprint, framings))) > 1:
        raise InputError(
            "These models take films of different sizes, or resized in different ways. Audit them apart."
        )
    return framings[0]


def _plan(audit: Audit, inputs: Inputs, classifiers: list[Classifier], dry_run: bool = False) -> Plan:
    films = inputs.films
    is_fed_as_recorded = all(
        each.config.sources.get(name, "file") == "file" for each in classifiers for name in PREPROCESSING
    )
    return Plan(
        inputs,
        inputs.exam(_candidates(classifiers, films), films.train, dry_run),
        films.train[:0],
        doubt=_doubt_from_seen_films(inputs, audit.models) or doubt_from_unscored(inputs),
        caveat="" if audit.expect or is_fed_as_recorded else NOT_CONFIRMED,
    )


def _candidates(classifiers: list[Classifier], films: Films) -> list[Candidate]:
    """Each model is judged alone. Those with the same layers of weights are also one another's twins."""
    names = [each.name for each in classifiers]
    models = [
        replace(
            each,
            name=each.name if names.count(each.name) == 1 else f"{each.name}-{place}",
            origin=replace(each.origin, seed=place, order=place, films=films.train),
        )
        for place, each in enumerate(classifiers, start=1)
    ]
    if len(models) == 1:
        return [Candidate(models[0].name, models, {"checkpoint": models})]
    shapes = {
        model: [(name, each.shape) for name, each in model.load().state_dict().items()] or model
        for model in models
    }
    return [
        Candidate(
            model.name, [model], {"checkpoint": [each for each in models if shapes[each] == shapes[model]]}
        )
        for model in models
    ]


def _doubt_from_seen_films(inputs: Inputs, models: Sequence[LoadedModel]) -> tuple[str, str] | None:
    """Why the models may have seen the test films, and what would settle that."""
    films = inputs.films
    table = films.source.table
    if films.test.table["group"].isin(films.listing.table.query("split != 'test'")["group"]).any():
        note = "Some test patients or pictures are also in another split, so the model may have seen them."
        return note, "Take them out of the test split."
    # Weights without pictures know their films only while those are the very files.
    known = all(each.provenance.pictures or were_seen(table, each.provenance).any() for each in models)
    if known or inputs.spec.data.held_out or (table["split"] == "test").any():
        return None
    note = "The data has no test split, so the model may have seen these films."
    return note, "If it saw neither them nor their patients, give --held-out."
