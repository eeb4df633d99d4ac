"""The grid of runs: architecture × depth × remedy × variation."""

from dataclasses import dataclass, replace
from typing import get_args

from torch import nn

from overread.errors import InputError
from overread.models.blueprint import Blueprint
from overread.models.catalogue import (
    CONSENSUS,
    CONSENSUS_MEMBERS,
    WITHOUT_DROPOUT,
    has_stages,
    make_blueprint,
)
from overread.models.stages import STAGES_TRAINED, Depth
from overread.study.spec import Remedy, Spec, Variation
from overread.training.recipe import Recipe


@dataclass(frozen=True)
class Run:
    """One trained model. `seed` sets its initial weights and dropout masks, and `order` its batches."""

    name: str
    blueprint: Blueprint
    depth: Depth
    recipe: Recipe
    seed: int
    order: int
    remedy: Remedy = "none"
    members: tuple["Run", ...] = ()  # of a consensus

    @property
    def parts(self) -> tuple["Run", ...]:
        """The runs that must train for this one to exist."""
        return self.members or (self,)

    @property
    def trains_with_masks(self) -> bool:
        return self.remedy in ("swap", "rrr")


@dataclass(frozen=True)
class Candidate:
    """One architecture at one depth and with one remedy, and its twins by variation."""

    name: str
    arch: str
    depth: Depth
    repeats: list[Run]  # what its accuracy and focus are averaged over
    twins: dict[str, list[Run]]

    @property
    def runs(self) -> list[Run]:
        return list(dict.fromkeys([*self.repeats, *(run for twins in self.twins.values() for run in twins)]))


def audited_candidates(given: dict[Run, nn.Module]) -> list[Candidate]:
    """Each model is judged alone. Those with the same layers are also one another's twins."""
    shapes = {
        run: [(name, t.shape) for name, t in model.state_dict().items()] for run, model in given.items()
    }
    return [
        Candidate(
            run.name,
            run.blueprint.arch,
            run.depth,
            [run],
            {"checkpoint": [each for each in given if shapes[each] == shapes[run]]},
        )
        for run in given
    ]


def candidates_of(spec: Spec, classes: tuple[str, ...]) -> list[Candidate]:
    """Within each architecture, the shallowest first, and of those the one with no remedy."""
    rank = STAGES_TRAINED | {"full": 10**6}
    stages = [rank[depth] if isinstance(depth, str) else depth for depth in spec.depth]
    if len(set(stages)) < len(stages):
        raise InputError("Depth 1 is another name for partial. Give only one of them.")
    depths: list[Depth] = [depth for _, depth in sorted(zip(stages, spec.depth, strict=True))]
    remedies = [remedy for remedy in get_args(Remedy) if remedy in spec.remedy]
    if remedies != ["none"] and (whole := [arch for arch in spec.arch if not has_stages(arch)]):
        raise InputError(f"Remedies need a timm architecture, and {whole[0]} is not one.")
    return [
        _candidate(spec, classes, arch, depth, remedy)
        for arch in spec.arch
        for depth in (depths if has_stages(arch) else ["full"])
        for remedy in remedies
    ]


def _candidate(spec: Spec, classes: tuple[str, ...], arch: str, depth: Depth, remedy: Remedy) -> Candidate:
    base = spec.recipe(arch, depth)
    plain = f"{arch}-{f'last{depth}' if isinstance(depth, int) else depth}" if has_stages(arch) else arch

    def name(remedy: Remedy) -> str:
        return plain if remedy == "none" else f"{plain}-{remedy}"

    def run(seed: int = 0, order: int = 0, dropout: float = base.dropout, remedy: Remedy = remedy) -> Run:
        label = (
            f"{name(remedy)}-seed{seed}"
            + f"-order{order}" * (order != seed)
            + f"-dropout{dropout}" * (dropout != base.dropout)
        )
        blueprint = make_blueprint(arch, classes, spec.data.image_size, dropout, base.width)
        made = Run(label, blueprint, depth, base.model_copy(update={"dropout": dropout}), seed, order, remedy)
        if remedy != "consensus":
            return made
        # Twins share no member, or they would agree for that reason alone.
        members = tuple(
            run(CONSENSUS_MEMBERS * seed + place, CONSENSUS_MEMBERS * order + place, dropout, "none")
            for place in range(CONSENSUS_MEMBERS)
        )
        return replace(
            made, blueprint=blueprint.model_copy(update={"arch": CONSENSUS + blueprint.arch}), members=members
        )

    count = range(spec.seeds_for.get(arch, spec.seeds_for.get(str(depth), spec.seeds)))
    twins: dict[Variation, list[Run]] = {
        "retrain": [run(seed=index, order=index) for index in count],
        "seed": [run(seed=index) for index in count] * (arch != "svm"),  # its solver draws nothing
        "order": [run(order=index) for index in count],
        "dropout": [run(dropout=rate) for rate in spec.dropout_rates] * (arch not in WITHOUT_DROPOUT),
    }
    chosen: dict[str, list[Run]] = {kind: runs for kind, runs in twins.items() if kind in spec.vary and runs}
    # Dropout rates are not seeds.
    repeats = next((runs for kind, runs in chosen.items() if kind != "dropout"), [run()])
    return Candidate(name(remedy), arch, depth, repeats, chosen)
