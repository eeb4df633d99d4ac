"""A study from start to finish."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from overread.files import remove
from overread.progress import say
from overread.study.abilities import methods_of
from overread.study.admission import admit
from overread.study.attribute import attribute
from overread.study.banks import drop_other_banks
from overread.study.blinding import blinded_cases
from overread.study.cluster import Cluster, Job
from overread.study.cohorts import testing_cohorts, training_cohorts
from overread.study.context import Study
from overread.study.decoding import drop_other_pixels
from overread.study.evaluate import evaluate, unevaluated
from overread.study.expected import confirm_predictions
from overread.study.external import external_study
from overread.study.gallery import Gallery
from overread.study.gallery_probes import probe_panels
from overread.study.grid import Run
from overread.study.probe import probe, probe_of, unprobed
from overread.study.published_weights import publish_weights
from overread.study.quality import is_judged, quality_of
from overread.study.ratings import keep_key
from overread.study.reproductions import paper_of
from overread.study.results import gather_results
from overread.study.tables import write_tables
from overread.study.train import correct_priors, join_members, train, untrained

Pending = Callable[[Study], list[Run]]


def run_study(
    study: Study, expect: Path | None = None, cluster: Cluster | None = None, synthetic: bool = False
) -> None:
    """Runs a planned study, in a folder that the caller holds."""
    folder = study.folder
    external = external_study(study)
    drop_other_pixels(folder.store, [each.pixels_file for each in (study, external) if each])
    extras = {
        "synthetic": synthetic,
        "reproduces": paper_of(study.spec),
        "expected": expect and confirm_predictions(study, expect),
    }
    lungs = study.masks_of_tests()
    for name, masks in (("test", lungs), ("external", external and external.masks_of_tests())):
        if masks and (faults := masks.fault_counts):
            causes = ", ".join(f"{count:,} {fault}" for fault, count in faults.items())
            say(
                f"{sum(faults.values()):,} of {len(masks.faults):,} {name} films have no usable mask: "
                f"{causes}."
            )
    if study.given:
        admit(study, confirmed=expect is not None)
    _run_jobs(study, external, cluster.run if cluster else _in_process)

    probed = probe_of(study, lungs)
    results, gallery = (
        gather_results(study, lungs, probed, external, expect is not None),
        Gallery(study, lungs),
    )
    results["gallery"] = gallery.panels() | probe_panels(gallery, probed, results["candidates"])
    results["blinded"] = blinded_cases(gallery)
    if results["blinded"]:
        keep_key(folder, results["blinded"])
    folder.withdraw_results()
    folder.write_pictures(gallery.pictures.arrays)
    write_tables(study, lungs, probed, external)
    if not study.given:
        publish_weights(folder.weights, {run.name: study.weights_of(run) for run in study.runs})
    folder.write_results(results | extras)
    remove(folder.scratch / "banks")


def _in_process(job: Job, study: Study, batches: list[list[Run]]) -> None:
    for runs in batches:
        job(study, runs)


def _run_jobs(
    study: Study, external: Study | None, dispatch: Callable[[Job, Study, list[list[Run]]], None]
) -> None:
    """The jobs of one stage are independent of one another."""

    def stage(job: Job, of: Study, pending: Pending, cohorts: Callable[[list[Run]], list[list[Run]]]) -> None:
        dispatch(partial(_if_pending, job, pending), of, cohorts(pending(of)))

    for run in untrained(study):
        if run.trains_with_masks:
            study.masks_of_training(run)  # here, so that no two workers make them at once
    drop_other_banks(study, training_cohorts(untrained(study)))
    stage(train, study, untrained, training_cohorts)
    join_members(study)
    correct_priors(study)
    for tested in filter(None, (study, external)):
        stage(evaluate, tested, unevaluated, testing_cohorts)
    say("Tested every run.")
    if unprobed(study):
        stage(probe, study, unprobed, testing_cohorts)
        say("Probed every run.")
    dispatch(_explain, study, [[run] for run in study.runs])
    say("Explained every run.")


def _if_pending(job: Job, pending: Pending, study: Study, runs: list[Run]) -> None:
    """A retried job skips the runs that its lost attempt stored."""
    if runs := [run for run in pending(study) if run in runs]:
        job(study, runs)


def _explain(study: Study, runs: list[Run]) -> None:
    for run in runs:
        for method in methods_of(study, run):
            if method != "grad_cam":
                attribute(study, run, method)
            if is_judged(study, run):
                quality_of(study, run, method)
