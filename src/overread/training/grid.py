"""The grid of runs: architecture × depth × remedy × variation."""

import functools
from dataclasses import dataclass, replace

from torch import nn

from overread.errors import InputError
from overread.models.blueprint import Blueprint
from overread.models.catalogue import (
    CONSENSUS,
    WITHOUT_DROPOUT,
    build_model,
    can_be_multilabel,
    has_stages,
    make_blueprint,
)
from overread.models.stages import STAGES_TRAINED, Depth
from overread.models.weights import weights_digest
from overread.settings.recipe import Recipe
from overread.settings.spec import Spec
from overread.training.remedies import NO_REMEDY, Remedy, remedies_named
from overread.training.start import StartWeights
from overread.training.suited import gains_from_bfloat16


@dataclass(frozen=True)
class Run:
    """One model to train. `seed` sets its initial weights and dropout masks, and `order` its batches."""

    name: str
    blueprint: Blueprint
    depth: Depth
    recipe: Recipe
    seed: int
    order: int
    remedy: Remedy = NO_REMEDY
    members: tuple["Run", ...] = ()  # of a consensus
    weights: StartWeights | None = None  # the user's, in place of the pretrained ones

    def build(self) -> nn.Module:
        """Its model before training."""
        model = build_model(self.blueprint, self.seed, pretrained=self.weights is None)
        return self.weights.load_into(model) if self.weights else model

    @property
    def start(self) -> str:
        """A digest of the weights that its architecture starts from."""
        if self.weights:
            return self.weights.digest
        return _start_digest((self.members or [self])[0].blueprint.model_copy(update={"dropout": 0}))

    @property
    def fingerprint(self) -> list[object]:
        """All but its name."""
        remedy = [self.remedy.name, self.remedy.version]
        return [self.blueprint, self.start, self.depth, self.recipe, self.seed, self.order, remedy]

    @property
    def cohort(self) -> object:
        """What runs must share to train above one frozen trunk. A run that trains whole shares nothing."""
        if self.depth == "full":
            return self.fingerprint
        return [self.blueprint.arch, self.recipe.views, self.recipe.augmentation, self.remedy.name]


@functools.cache
def _start_digest(blueprint: Blueprint) -> str:
    return weights_digest(build_model(blueprint))


@dataclass(frozen=True)
class Recipes:
    """The runs of one candidate: those that its figures are averaged over, and its twins by variation."""

    name: str
    repeats: list[Run]
    twins: dict[str, list[Run]]

    @property
    def runs(self) -> list[Run]:
        return list(dict.fromkeys([*self.repeats, *(run for twins in self.twins.values() for run in twins)]))


def grid_of(spec: Spec, classes: tuple[str, ...], weights: StartWeights | None = None) -> list[Recipes]:
    """Within each architecture, the shallowest first, and of those the one with no remedy."""
    rank = STAGES_TRAINED | {"full": 10**6}
    stages = [rank[depth] if isinstance(depth, str) else depth for depth in spec.depth]
    if len(set(stages)) < len(stages):
        raise InputError("Depth 1 is another name for partial. Give only one of them.")
    depths: list[Depth] = [depth for _, depth in sorted(zip(stages, spec.depth, strict=True))]
    whole = [arch for arch in spec.arch if not has_stages(arch)]
    if whole and spec.remedy != ["none"]:
        raise InputError(f"Remedies need a timm architecture, and {whole[0]} is not one.")
    choosing = [arch for arch in spec.arch if not can_be_multilabel(arch)]
    if choosing and spec.data.asks_for_several:
        raise InputError(
            f"{choosing[0]} makes one choice among classes. Give one --finding, or another --arch."
        )
    return [
        _recipes(spec, classes, arch, depth, remedy, weights)
        for arch in spec.arch
        for depth in (depths if has_stages(arch) else ["full"])
        for remedy in remedies_named(spec.remedy)
    ]


def _recipes(
    spec: Spec,
    classes: tuple[str, ...],
    arch: str,
    depth: Depth,
    remedy: Remedy,
    weights: StartWeights | None,
) -> Recipes:
    base = spec.recipe(arch, depth, remedy.name)
    if base.bfloat16 is None:
        base = base.model_copy(update={"bfloat16": gains_from_bfloat16(arch)})
    plain = f"{arch}-{f'last{depth}' if isinstance(depth, int) else depth}" if has_stages(arch) else arch

    def name(remedy: Remedy) -> str:
        return plain if remedy is NO_REMEDY else f"{plain}-{remedy.name}"

    def run(seed: int = 0, order: int = 0, dropout: float = base.dropout, remedy: Remedy = remedy) -> Run:
        label = f"{name(remedy)}-seed{seed}"
        if order != seed:
            label += f"-order{order}"
        if dropout != base.dropout:
            label += f"-dropout{dropout}"
        blueprint = make_blueprint(arch, classes, spec.data.image_size, dropout, base.width)
        blueprint = blueprint.model_copy(update={"multilabel": spec.data.asks_for_several})
        made = Run(label, blueprint, depth, base.model_copy(update={"dropout": dropout}), seed, order, remedy)
        count = remedy.members
        if not count:
            return replace(made, weights=weights)
        # Twins share no member, or they would agree for that reason alone.
        members = tuple(
            run(count * seed + place, count * order + place, dropout, NO_REMEDY) for place in range(count)
        )
        return replace(
            made, blueprint=blueprint.model_copy(update={"arch": CONSENSUS + blueprint.arch}), members=members
        )

    seeds = range(spec.seeds_for.get(arch, spec.seeds_for.get(str(depth), spec.seeds)))
    twins = {
        "retrain": [run(seed=index, order=index) for index in seeds],
        "seed": [] if arch == "svm" else [run(seed=index) for index in seeds],  # its solver draws nothing
        "order": [run(order=index) for index in seeds],
        "dropout": [] if arch in WITHOUT_DROPOUT else [run(dropout=rate) for rate in spec.dropout_rates],
    }
    chosen: dict[str, list[Run]] = {kind: runs for kind, runs in twins.items() if kind in spec.vary and runs}
    # Dropout rates are not seeds, so no figure is averaged over them.
    repeats = next((runs for kind, runs in chosen.items() if kind != "dropout"), [run()])
    return Recipes(name(remedy), repeats[:1] if spec.first_seed_only else repeats, chosen)
