"""An examination before it runs: its tasks, and what they will cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from overread.checks.table import CHECKS
from overread.compute.cluster import Cluster
from overread.compute.cost import decoding_seconds, estimate_cost, finishing_seconds
from overread.evidence.appearance import describe
from overread.evidence.exam import Exam
from overread.films.description import announce_reading
from overread.films.film_set import FilmSet
from overread.pooling.held_out import Fold
from overread.progress import say
from overread.runfolder.jobs import Task
from overread.runfolder.sources import Balance
from overread.runtime import ON_CPU
from overread.workflows.steps.inputs import Inputs

NOTABLE = 0.15  # of the estimate


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    exam: Exam
    trained: FilmSet  # the training films that this command learns from
    cluster: Cluster | None = None
    doubt: tuple[str, str] | None = None  # as in `Caveats`
    caveat: str = ""
    expected: dict[str, float] | None = None  # how well the owner's predictions were matched
    balance: Balance = field(default_factory=Balance)
    folds: dict[str, Fold | str] = field(default_factory=dict)  # each source held out, or why it is not

    @property
    def tasks(self) -> list[Task]:
        asked = [
            task for check in CHECKS for each in self.exam.candidates for task in check.tasks(self.exam, each)
        ]
        asked += [task for fold in self.folds.values() if isinstance(fold, Fold) for task in fold.tasks]
        masks = [exam.masks.task for exam in (self.exam, self.exam.external) if exam and exam.masks]
        described = self.inputs.described
        return [*masks, *([describe(described)] if described else []), *asked]


def announce(plan: Plan, findings: Sequence[Plan] = ()) -> None:
    """Says what was read, and what the work will cost. It refuses work that the disk has no room for.

    If there are plans for several `findings`, the work is theirs.
    """
    films = plan.inputs.films
    models = plan.exam.models
    tasks = [task for each in findings or [plan] for task in each.tasks]
    cost = estimate_cost(tasks, ON_CPU if plan.cluster else models[0].runtime, plan.exam.framing.size)
    cost.seconds += sum(finishing_seconds(each.exam) for each in findings or [plan]) + decoding_seconds(
        plan.inputs.undecoded
    )
    disk = cost.disk_bytes + plan.inputs.decoding_bytes
    plan.inputs.folder.require_room(disk)
    announce_reading(films.listing, films.classes, name_positive=not findings)
    say(
        f"Using {len(plan.trained):,} to train, {len(films.validation):,} to validate and "
        f"{len(films.test):,} to test."
    )
    held_out = [fold.model for fold in plan.folds.values() if isinstance(fold, Fold)]
    runs = {part.origin.job for model in models + held_out for part in model.parts if part.task}
    work = (
        f"{cost.runs_to_train} of {len(runs)} runs to train"
        if runs
        else f"{len(models)} model{'s' if len(models) > 1 else ''} to audit"
    )
    device = models[0].device.type
    where = f"on Ray ({device}). This machine's CPU alone would take" if plan.cluster else f"on {device}:"
    say(f"{work} {where} about {_duration(cost.seconds)} and {disk / 1e9:.1f} GB of disk.")
    if cost.further_seconds > NOTABLE * cost.seconds:
        to_clear = _duration(cost.seconds + cost.further_seconds)
        say(f"That is if a shortcut shows. If none does, the probes go on, and it takes about {to_clear}.")


def _duration(seconds: float) -> str:
    if seconds < 300:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
