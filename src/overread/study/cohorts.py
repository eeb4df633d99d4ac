"""Runs that share a frozen trunk, and the disk that their banks may take."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property

from overread.errors import InputError
from overread.models.stages import as_chain, frozen_links
from overread.study.banks import BYTES_PER_VALUE
from overread.study.context import Study
from overread.study.grid import Run
from overread.training.trunk import Trunk


class Cohort:
    """`cuts` says how many links of the chain each run leaves frozen, and `banked` how many it skips."""

    def __init__(self, study: Study, runs: list[Run]) -> None:
        self.study, self.runs = study, runs
        self.chain = as_chain(study.initial(runs[0].parts[0]))
        self.cuts = {run: frozen_links(self.chain, run.depth) for run in runs}
        # Right for the Right Reasons needs gradients at the image, which a bank cannot give.
        self.banked = {run: 0 if run.remedy == "rrr" else cut for run, cut in self.cuts.items()}
        self.films = study.films.training(runs[0].recipe.films)

    @cached_property
    def trunk(self) -> Trunk:
        return Trunk(
            self.chain, max(self.cuts.values()), self.runs[0].blueprint.example().to(self.study.device)
        )

    def bank_bytes(self, views: int) -> int:
        """For the validation films and this many views of the training films."""
        values = sum(self.trunk.examples[cut].numel() for cut in set(self.banked.values()) - {0})
        return BYTES_PER_VALUE * values * (len(self.study.films.validation) + views * len(self.films))

    @cached_property
    def views_kept(self) -> int:
        """Views below this number stay on disk for later epochs. The rest are dropped, and made again."""
        recipe, budget = self.runs[0].recipe, self.study.spec.bank_gigabytes * 1e9
        if self.bank_bytes(1) > budget:
            raise InputError(
                f"One view's feature bank takes {self.bank_bytes(1) / 1e9:.3g} GB, over the budget of "
                f"{budget / 1e9:g}. Raise it with --set bank_gigabytes=N, or lower training.films."
            )
        reused = 0 if recipe.views == "fresh" else recipe.views
        if self.bank_bytes(reused) <= budget:
            return reused
        return max(kept for kept in range(reused) if self.bank_bytes(kept + 1) <= budget)


def training_cohorts(runs: list[Run]) -> list[list[Run]]:
    return _grouped(
        runs, lambda run: (run.recipe.films, run.recipe.views, run.recipe.augmentation, run.remedy)
    )


def testing_cohorts(runs: list[Run]) -> list[list[Run]]:
    return _grouped(runs, lambda run: None)


def _grouped(runs: list[Run], inputs_of: Callable[[Run], Hashable]) -> list[list[Run]]:
    """A run that trains whole shares nothing, and is a cohort of one."""
    groups: dict[Hashable, list[Run]] = defaultdict(list)
    for run in runs:
        groups[run if run.depth == "full" else (run.parts[0].blueprint.arch, inputs_of(run))].append(run)
    return list(groups.values())
