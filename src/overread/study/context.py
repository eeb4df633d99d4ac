"""What every job of a study can see."""

import functools
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from overread.data.listing import Listing
from overread.data.splits import sample
from overread.devices import choose_device
from overread.models.blueprint import Blueprint
from overread.models.catalogue import build_model
from overread.models.weights import load_model, weights_digest
from overread.study.films import Films, identity
from overread.study.folder import RunFolder
from overread.study.grid import Run, audited_candidates, candidates_of
from overread.study.spec import Spec
from overread.study.store import job_key


@dataclass
class Study:
    spec: Spec
    listed: Listing  # before decoding
    films: Films
    folder: RunFolder
    masks: Path | None = None
    pixels: np.ndarray = field(default_factory=lambda: np.empty(0))  # stays empty in a dry run
    given: dict[Run, nn.Module] = field(default_factory=dict)  # an audit's models
    abilities: dict[str, Any] = field(default_factory=dict)  # by architecture, once found out

    def __post_init__(self) -> None:
        self.store = self.folder.store
        self.device = choose_device(self.spec.device)
        self.candidates = (
            audited_candidates(self.given) if self.given else candidates_of(self.spec, self.films.classes)
        )
        self.runs = list(dict.fromkeys(run for candidate in self.candidates for run in candidate.runs))
        self.training_keys = {run: self._training_key(run) for run in self.runs}

    @cached_property
    def explained(self) -> pd.DataFrame:
        """The test films that the costly methods explain, class by class in turn."""
        drawn = sample(self.films.test, None, self.spec.data.seed)
        return drawn.groupby("target").head(self.spec.explain.films_per_class)

    def images(self, films: pd.DataFrame) -> Tensor:
        """[N, 1, S, S] in [0, 1], on the study's device."""
        return torch.from_numpy(self.pixels[films.index.to_numpy()]).to(self.device)[:, None] / 255

    def labels(self, films: pd.DataFrame) -> Tensor:
        return torch.tensor(films["target"].to_numpy(), dtype=torch.long, device=self.device)

    def weights_of(self, run: Run) -> Path:
        return self.store[self.training_keys[run]] / "weights.safetensors"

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
        return job_key(
            "train",
            blueprint=run.blueprint,
            start=_start_digest(run.blueprint.model_copy(update={"dropout": 0})),
            depth=run.depth,
            recipe=run.recipe.model_dump(exclude={"films"}),
            streams=[self.spec.data.seed, run.seed, run.order],
            training=identity(self.films.training(run.recipe.films)),
            validation=identity(self.films.validation),
            precision=f"{self.device.type} float32, float16 banks",
        )


@functools.cache
def _start_digest(blueprint: Blueprint) -> str:
    return weights_digest(build_model(blueprint))
