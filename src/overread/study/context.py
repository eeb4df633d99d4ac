"""What every job of a study can see."""

import copy
import functools
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from overread.arrays import mapped
from overread.data.listing import Listing
from overread.data.splits import sample
from overread.devices import choose_device, to_device
from overread.errors import InputError
from overread.models.blueprint import Blueprint
from overread.models.catalogue import build_model
from overread.models.prior import prior_offsets
from overread.models.weights import load_model, weights_digest
from overread.study import first_release
from overread.study.films import Films, identity
from overread.study.findings import FEWEST_USABLE
from overread.study.folder import RunFolder
from overread.study.grid import Run, audited_candidates, candidates_of
from overread.study.lung_masks import LungMasks, MaskSource
from overread.study.spec import Spec
from overread.study.store import job_key
from overread.training.recipe import Cap


@dataclass
class Study:
    spec: Spec
    listed: Listing  # before decoding
    films: Films
    folder: RunFolder
    masks: Path | None = None
    external: Listing | None = None  # before decoding
    workers_device: str | None = None  # where jobs compute, if not in this process
    pixels_file: Path = Path()  # there is none in a dry run
    given: dict[Run, nn.Module] = field(default_factory=dict)  # an audit's models
    knows_training_films: bool = False  # whether every audited model's weights record them
    feeding_assumed: bool = False  # whether one of them does not say how it is fed
    abilities: dict[str, Any] = field(default_factory=dict)  # by architecture, once found out

    def __post_init__(self) -> None:
        self.store = self.folder.store
        self.device = choose_device("cpu" if self.workers_device else self.spec.device)
        self.job_device = self.workers_device or self.device.type
        self.candidates = (
            audited_candidates(self.given) if self.given else candidates_of(self.spec, self.films.classes)
        )
        self.runs = list(dict.fromkeys(run for candidate in self.candidates for run in candidate.runs))
        self.mask_source = MaskSource(self.films.source, self.masks, self.spec.framing)
        self.training_masks: dict[Cap, LungMasks] = {}  # once read
        self.parts = list(dict.fromkeys(part for run in self.runs for part in run.parts))
        if self.trained_with_masks and not self.mask_source.exists:
            raise InputError("These are not chest films, so that remedy needs --masks.")
        self.training_keys = {run: self._training_key(run) for run in self.parts}
        for run in self.runs:
            if run.members:
                self.training_keys[run] = job_key(
                    "train", members=[self.training_keys[m] for m in run.members]
                )
        # What is tested: a run's weights, after any correction to the data's mix of classes.
        self.model_keys = {
            run: job_key("prior", model=key, offsets=offsets.tolist())
            if (offsets := self.offsets(run)).any()
            else key
            for run, key in self.training_keys.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        """A worker maps the arrays again from the shared folder."""
        return {name: each for name, each in vars(self).items() if name != "pixels"} | {"training_masks": {}}

    def on_worker(self) -> "Study":
        self.device = choose_device(self.job_device)
        return self

    def tested_on(self, films: Films, pixels_file: Path) -> "Study":
        """The same trained runs, before other test films."""
        other = copy.copy(self)
        vars(other).pop("pixels", None)
        other.films, other.pixels_file = films, pixels_file
        other.mask_source = self.mask_source.for_other_films(films.source)
        return other

    @cached_property
    def pixels(self) -> np.ndarray:
        return mapped(self.pixels_file)

    @cached_property
    def explained(self) -> pd.DataFrame:
        """The test films that the costly methods explain, class by class in turn."""
        drawn = sample(self.films.test, None, self.spec.data.seed)
        return drawn.groupby("target").head(self.spec.explain.films_per_class)

    @property
    def films_used(self) -> pd.DataFrame:
        trained = max((self.films.training(run.recipe.films) for run in self.runs), key=len)
        return pd.concat([trained, self.films.validation, self.films.test])

    def images(self, films: pd.DataFrame) -> Tensor:
        """[N, 1, S, S] in [0, 1], on the study's device."""
        return to_device(self.pixels[films.index.to_numpy()], self.device)[:, None] / 255

    def labels(self, films: pd.DataFrame) -> Tensor:
        return torch.tensor(films["target"].to_numpy(), dtype=torch.long, device=self.device)

    @property
    def trained_with_masks(self) -> list[Run]:
        return [run for run in self.parts if run.trains_with_masks and not self.given]

    def masks_of_tests(self) -> LungMasks | None:
        return (
            self.mask_source.masks(self.films.test, self.pixels, self.store)
            if self.mask_source.exists
            else None
        )

    def masks_of_training(self, run: Run) -> LungMasks:
        """A remedy leaves a film with no usable mask as it is, so there must be few of them."""
        if (cap := run.recipe.films) not in self.training_masks:
            lungs = self.mask_source.masks(self.films.training(cap), self.pixels, self.store)
            if lungs.usable_share < FEWEST_USABLE:
                raise InputError(
                    f"--remedy {run.remedy} needs usable masks for {FEWEST_USABLE:.0%} of the training "
                    f"films, and {lungs.usable_share:.0%} have one. Give them with --masks."
                )
            self.training_masks[cap] = lungs
        return self.training_masks[cap]

    def offsets(self, run: Run) -> np.ndarray:
        """What moves a run's logits from the mix of classes in its sample to that of the training split."""
        if self.given or run.blueprint.arch == "svm":  # whose scores are votes
            return np.zeros(len(self.films.classes))
        learned = np.bincount(
            self.films.training(run.recipe.films)["target"], minlength=len(self.films.classes)
        )
        if run.recipe.class_weighting:
            learned = np.ones_like(learned)
        return prior_offsets(learned.clip(1), np.bincount(self.films.train["target"]))

    def weights_of(self, run: Run) -> Path:
        return self.store[self.model_keys[run]] / "weights.safetensors"

    def initial(self, run: Run) -> nn.Module:
        return (self.given[run] if self.given else build_model(run.blueprint, run.seed)).to(self.device)

    def trained(self, run: Run) -> nn.Module:
        return (self.given[run] if self.given else load_model(self.weights_of(run))[0]).to(self.device)

    def _training_key(self, run: Run) -> str:
        if self.given:
            # A model in memory is also its code, which only its outputs can vouch for.
            outputs = self.trained(run)(run.blueprint.example().to(self.device)).tolist()
            model = [weights_digest(self.given[run]), repr(self.given[run]), outputs]
            validation = identity(self.films.validation)
            return job_key(
                "train",
                given=model,
                blueprint=run.blueprint,
                framing=self.spec.framing,
                validation=validation,
            )
        films = self.films.training(run.recipe.films)
        precision = "mixed" if self.job_device == "cuda" else "float32"
        inputs: dict[str, Any] = {
            "blueprint": run.blueprint,
            "start": _start_digest(run.blueprint.model_copy(update={"dropout": 0})),
            "depth": run.depth,
            "recipe": run.recipe.model_dump(exclude={"films"}),
            "streams": [self.spec.data.seed, run.seed, run.order],
            "precision": f"{self.job_device} {precision}, float16 banks",
        }
        source, validation, released = self.mask_source, self.films.validation, dict(inputs)
        if run.trains_with_masks:
            inputs |= {"remedy": run.remedy, "masks": source.key(films)}
            released = inputs | {
                "masks": first_release.masks_key(films, self.spec.framing, source.digests(films))
            }
        return first_release.training_key(
            self.folder, released, films, validation, lambda: self.masks_of_training(run).masks
        ) or job_key("train", **inputs, training=identity(films), validation=identity(validation))


@functools.cache
def _start_digest(blueprint: Blueprint) -> str:
    return weights_digest(build_model(blueprint))
