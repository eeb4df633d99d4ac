"""The grid of runs: architecture × depth × variation."""

from dataclasses import dataclass

from torch import nn

from overread.errors import InputError
from overread.models.blueprint import Blueprint
from overread.models.catalogue import WITHOUT_DROPOUT, has_stages, make_blueprint
from overread.models.stages import Depth
from overread.study.spec import Spec, Variation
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


@dataclass(frozen=True)
class Candidate:
    """One architecture at one depth, with its twins by variation."""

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
    """Shallowest first within each architecture."""
    rank = {"frozen": 0, "partial": 1, "full": 10**6}
    stages = [rank[depth] if isinstance(depth, str) else depth for depth in spec.depth]
    if len(set(stages)) < len(stages):
        raise InputError("Depth 1 is another name for partial. Give only one of them.")
    depths: list[Depth] = [depth for _, depth in sorted(zip(stages, spec.depth, strict=True))]
    return [
        _candidate(spec, classes, arch, depth)
        for arch in spec.arch
        for depth in (depths if has_stages(arch) else ["full"])
    ]


def _candidate(spec: Spec, classes: tuple[str, ...], arch: str, depth: Depth) -> Candidate:
    base = spec.recipe(arch, depth)
    name = f"{arch}-{f'last{depth}' if isinstance(depth, int) else depth}" if has_stages(arch) else arch

    def run(seed: int = 0, order: int = 0, dropout: float = base.dropout) -> Run:
        label = (
            f"{name}-seed{seed}"
            + f"-order{order}" * (order != seed)
            + f"-dropout{dropout}" * (dropout != base.dropout)
        )
        blueprint = make_blueprint(arch, classes, spec.data.image_size, dropout, base.width)
        return Run(label, blueprint, depth, base.model_copy(update={"dropout": dropout}), seed, order)

    count = range(spec.seeds_for.get(arch, spec.seeds))
    twins: dict[Variation, list[Run]] = {
        "retrain": [run(seed=index, order=index) for index in count],
        "seed": [run(seed=index) for index in count] * (arch != "svm"),  # its solver draws nothing
        "order": [run(order=index) for index in count],
        "dropout": [run(dropout=rate) for rate in spec.dropout_rates] * (arch not in WITHOUT_DROPOUT),
    }
    chosen: dict[str, list[Run]] = {kind: runs for kind, runs in twins.items() if kind in spec.vary and runs}
    repeats = next(
        (runs for kind, runs in chosen.items() if kind != "dropout"), [run()]
    )  # rates are not seeds
    return Candidate(name, arch, depth, repeats, chosen)
