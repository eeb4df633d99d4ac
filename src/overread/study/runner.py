"""One examination, from its tasks to its results. A study and an audit both end here."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overread.checks import accuracy, data, lung_focus, twins
from overread.checks.judging import Grounds
from overread.checks.table import CHECKS
from overread.data.own_framing import Oblong
from overread.devices import CPU
from overread.evidence.classifier import Candidate, Classifier, history_of
from overread.evidence.exam import Exam
from overread.evidence.pictures import Gallery
from overread.files import remove
from overread.films.decoding import drop_other_pixels
from overread.films.description import announce_reading, describe_films, describe_software, film_rows
from overread.films.film_set import FilmSet
from overread.measures.classification import areas
from overread.progress import say, track
from overread.runfolder.jobs import Task, run_call, stages
from overread.runfolder.results import (
    CandidateResults,
    ExternalData,
    History,
    MasksUsed,
    Panel,
    Rules,
    RunResults,
    StudyData,
    StudyResults,
)
from overread.runfolder.tables import replace_tables
from overread.study.blinding import blinded_cases
from overread.study.cluster import Cluster
from overread.study.commands import next_commands, repeat_command
from overread.study.cost import estimate_cost
from overread.study.inputs import Inputs
from overread.study.reproductions import paper_of
from overread.verdict.advice import recommend
from overread.verdict.comparisons import ALPHA, FEWEST_SEEDS, MARGINS, compare


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    exam: Exam
    trained: FilmSet  # the training films that this command learns from
    cluster: Cluster | None = None
    doubt: tuple[str, str] | None = None  # as in `Grounds`
    caveat: str = ""
    expected: dict[str, float] | None = None  # how well the owner's predictions were matched

    @property
    def tasks(self) -> list[Task]:
        asked = [
            task for check in CHECKS for each in self.exam.candidates for task in check.tasks(self.exam, each)
        ]
        masks = [exam.masks.task for exam in (self.exam, self.exam.external) if exam and exam.masks]
        return list(filter(None, [*masks, self.inputs.described, *asked]))


def announce(plan: Plan) -> None:
    """Says what was read, and what the work will cost. It refuses work that the disk has no room for."""
    films, models = plan.inputs.films, plan.exam.models
    cost = estimate_cost(plan.tasks, CPU if plan.cluster else models[0].device)
    disk = cost.disk_bytes + plan.inputs.decoding_bytes
    plan.inputs.folder.require_room(disk)
    announce_reading(films.listing, films.classes)
    say(
        f"Using {len(plan.trained):,} to train, {len(films.validation):,} to validate and "
        f"{len(films.test):,} to test."
    )
    runs = {part.origin.job for model in models for part in model.parts if part.task}
    work = f"{cost.runs_to_train} of {len(runs)} runs to train" if runs else f"{len(models)} to audit"
    minutes, device = max(1, round(cost.seconds / 60)), models[0].device.type
    duration = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.0f} hours"
    where = f"on Ray ({device}). This machine's CPU alone would take" if plan.cluster else f"on {device}:"
    say(f"{work} {where} about {duration} and {disk / 1e9:.1f} GB of disk.")


def examine(plan: Plan, synthetic: bool = False) -> StudyResults:
    """Runs every task, measures, judges, and writes all but the results themselves."""
    inputs, exam, spec = plan.inputs, plan.exam, plan.inputs.spec
    _run_tasks(plan)
    candidates = [
        examine_one(exam, each, _grounds(plan, each)) for each in track(exam.candidates, "Measuring")
    ]
    trains = len(plan.trained) > 0
    data_checks = data.check_data(
        inputs.films.source, inputs.described, trains, spec.data.odd_films == "drop"
    )
    rules = {check.key: check.rule for check in CHECKS if check.rule}
    # A study compares recipes, which takes several seeds. An audit compares these very models.
    improving = {each.name for each in candidates if each.still_improving}
    comparisons = compare(_replicates(exam), improving, exam.patients, FEWEST_SEEDS if trains else 1)
    advice = recommend({each.name: each.findings for each in candidates}, rules, comparisons, data_checks)

    gallery = Gallery(exam, inputs.listed.chest_films)
    panels = {name: rows for check in CHECKS for name, rows in check.panels(gallery, candidates).items()}
    panels |= data.odd_panel(inputs.films.set_of(inputs.films.source.table), gallery)
    results = StudyResults(
        kind=str(inputs.folder.kind),
        checks=data_checks,
        recommendation=advice.model_copy(update=next_commands(inputs, exam, advice.leader, candidates)),
        rules=Rules(findings=rules, margins=MARGINS, alpha=ALPHA),
        candidates=candidates,
        comparisons=comparisons,
        welch=lung_focus.welch_table(exam),
        quality_against_consistency=twins.quality_against_consistency(candidates),
        data=_describe_data(plan),
        external_data=_describe_external(plan),
        settings=spec.model_dump(exclude={"changes"}),
        command=repeat_command(inputs),
        software=describe_software(exam.models[0].device.type),
        gallery={name: Panel(rows=rows) for name, rows in panels.items() if rows},
        blinded=blinded_cases(gallery, inputs.folder),
        synthetic=synthetic,
        reproduces=paper_of(spec),
        expected=plan.expected,
        framed_by=inputs.framing.description if isinstance(inputs.framing, Oblong) else "",
    )
    inputs.folder.withdraw_results()
    inputs.folder.write_pictures(gallery.arrays)
    tables = {name: table(exam) for check in CHECKS for name, table in check.tables.items()}
    replace_tables(
        inputs.folder.tables, tables | _film_tables(plan) | data.listed_faults(inputs.films.source.table)
    )
    return results


def _run_tasks(plan: Plan) -> None:
    """The calls of one stage are independent of one another."""
    exams = {"test": plan.exam} | ({"external": plan.exam.external} if plan.exam.external else {})
    store, pending = plan.exam.store, stages(plan.tasks)
    drop_other_pixels(store, [exam.films.pixels_file for exam in exams.values()])
    # An interrupted cohort leaves its banks under the name of a run, which may since have finished.
    for folder in set(store.scratch.glob("banks/*")) - {
        store.scratch / "banks" / call[0].key for calls in pending for call in calls
    }:
        remove(folder)
    for name, exam in exams.items():
        if exam.masks and exam.masks.task.ensure() and (faults := exam.masks.fault_counts):
            causes = ", ".join(f"{count:,} {fault}" for fault, count in faults.items())
            say(
                f"{sum(faults.values()):,} of {len(exam.films):,} {name} films have no usable mask: {causes}."
            )
    for calls in pending:
        job = calls[0][0].job
        if plan.cluster and not job.local:
            plan.cluster.run(calls)
        else:
            for call in track(calls, f"Running the {job.name} jobs"):
                run_call(call)
        if calls[0][0].passes:
            say(f"Finished the {job.name} jobs.")


def examine_one(exam: Exam, candidate: Candidate, grounds: Grounds) -> CandidateResults:
    """Every check's summary of a candidate, and then every check's finding. Their tasks must have run."""
    origin, blueprint = candidate.first.origin, candidate.first.blueprint
    runs = {model: _describe_run(exam, model) for model in candidate.models}
    measured = CandidateResults(
        name=candidate.name,
        arch=blueprint.arch,
        depth=origin.depth,
        remedy=origin.remedy,
        recipe=origin.recipe.model_dump() | {"films": len(origin.films or ())},
        preprocessing=blueprint.model_dump(include={"mean", "std"}),
        seeds=len(candidate.repeats),
        still_improving=any(runs[model].still_improving for model in candidate.repeats),
        runs=list(runs.values()),
        **{name: value for check in CHECKS for name, value in check.measure(exam, candidate)},
    )
    findings = {check.key: check.judge(measured, grounds) for check in CHECKS if check.judge}
    return measured.model_copy(update={"findings": findings})


def _describe_run(exam: Exam, model: Classifier) -> RunResults:
    logits, labels = exam.logits(model), exam.films.labels
    return RunResults(
        **dict(history_of(model.task) if model.task else History()),
        name=model.name,
        seed=model.origin.seed,
        order=model.origin.order,
        dropout=model.blueprint.dropout,
        job=model.origin.job,
        accuracy=(logits.argmax(axis=1) == labels).mean(),
        auc=areas(logits, labels, np.ones((1, len(labels))))[0, 0],
    )


def _grounds(plan: Plan, candidate: Candidate) -> Grounds:
    exam, doubt = plan.exam, plan.doubt
    if (exam.films.table["posture"] != "").any():
        doubt = "Some test films are odd.", "Leave data.odd_films at drop."
    usable = exam.masks.usable_share if exam.masks else 1
    return Grounds(exam.films.rarest_patients, usable, doubt, plan.caveat)


def _replicates(exam: Exam) -> dict[str, dict[str, np.ndarray]]:
    """By candidate and measure, what the candidates are compared by."""
    found = {}
    for each in exam.candidates:
        found[each.name] = {
            name: measure.replicates for name, measure in accuracy.proportions(exam, each).items()
        }
        if exam.masks and exam.has_grad_cam(each.first):
            found[each.name]["lung_share"] = exam.patients.mean(lung_focus.lung_shares(exam, each.repeats))
    return found


def _describe_data(plan: Plan) -> StudyData:
    films, exam, used = plan.inputs.films, plan.exam, None
    if exam.masks:
        training = [model.origin.masks for model in exam.models if model.origin.masks]
        untreated = max(((each.faults != "").sum() for each in training), default=0)
        used = MasksUsed(source=exam.masks.source, faults=exam.masks.fault_counts, untreated=untreated)
    read = describe_films(
        films.listing, {"train": plan.trained, "validation": films.validation, "test": films.test}
    )
    given = (films.source.table["split"] == "test").any()
    return StudyData(**dict(read), test_split_given=given, explained_films=len(exam.explained), masks=used)


def _describe_external(plan: Plan) -> ExternalData | None:
    films, exam = plan.inputs.external, plan.exam.external
    if not (films and exam):
        return None
    return ExternalData(
        **dict(describe_films(films.listing, {"test": films.test})),
        masks=exam.masks.source if exam.masks else None,
    )


def _film_tables(plan: Plan) -> dict[str, pd.DataFrame | None]:
    films, external = plan.inputs.films, plan.inputs.external
    used = pd.concat([each.table for each in (plan.trained, films.validation, films.test)]).index
    table = films.listing.table.assign(used=films.listing.table.index.isin(used), mask_fault="")
    if plan.exam.masks:
        table.loc[films.test.table.index, "mask_fault"] = plan.exam.masks.faults
    tables = {"films": film_rows(table, ["film", "pseudonym", "used", "mask_fault"]), "external_films": None}
    if external:
        listed = film_rows(
            external.listing.table, ["film", "pseudonym"]
        )  # all of them, as the report numbers sites
        tables["external_films"] = listed[listed.index.isin(external.test.table.index)]
    return tables
