"""A network's last linear layer: reading what it is given, and writing a refit into its weights."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from overread.adapting.refit import Refit, ScoredFilms
from overread.classifier.config import InputConfig, ModelConfig
from overread.devices import full_precision
from overread.errors import InputError, NotFiniteError
from overread.films.film_set import FilmSet
from overread.models.inference import frozen_copy
from overread.progress import track
from overread.runtime import Runtime


class LastLayer:
    """That of a private copy of a network. Features are worked out once, however many findings ask."""

    def __init__(self, name: str, network: nn.Module, config: InputConfig, runtime: Runtime) -> None:
        self.name = name
        self.network = frozen_copy(network).to(runtime.device)
        self.config = config
        self.runtime = runtime
        self._features: dict[str, np.ndarray] = {}  # by the hash of a film's pixels
        self.layer = self._find()

    def scored(self, films: FilmSet, config: ModelConfig) -> ScoredFilms:
        """For the finding that this config calls."""
        new = films[~films.table["content"].isin(self._features).to_numpy()]

        def read(part: slice) -> None:
            _, features, _ = self._last_call(self.config.normalise(new[part].images(self.runtime.device)))
            self._features.update(zip(new[part].table["content"], features.cpu().numpy(), strict=True))

        list(track(self.runtime.in_batches(read, len(new), self.config.example()), "Scoring the local films"))
        rows = np.array([self._features[each] for each in films.table["content"]], np.float64)
        if not np.isfinite(rows).all():
            raise NotFiniteError(f"{self.name} gives outputs that are not finite.")
        weights, bias = self._log_odds(config)
        scores = rows @ weights.cpu().numpy() + float(bias)
        return ScoredFilms(rows, scores, films.labels == 1, pd.factorize(films.groups)[0])

    def apply(self, refit: Refit, config: ModelConfig) -> None:
        """Changes the finding's own output alone, so that its log-odds become the refit's."""
        (output,) = config.decision.outputs[1]
        weights, bias = self._log_odds(config)
        added = 0 if refit.weights is None else torch.from_numpy(refit.weights).to(weights)
        self.layer.weight[output] += ((refit.scale - 1) * weights + added).float()
        self.layer.bias[output] += ((refit.scale - 1) * bias + refit.shift).float()

    def _log_odds(self, config: ModelConfig) -> tuple[Tensor, Tensor]:
        """As weights and a bias over the features."""
        rivals, (output,) = config.decision.outputs
        weights = self.layer.weight[output] - self.layer.weight[list(rivals)].sum(dim=0)
        bias = self.layer.bias[output] - self.layer.bias[list(rivals)].sum()
        return weights, bias

    def _find(self) -> nn.Linear:
        layer, features, outputs = self._last_call(self.config.example().to(self.runtime.device))
        with full_precision():
            is_last = layer is not None and layer.bias is not None and torch.equal(layer(features), outputs)
        if layer is None or not is_last:
            raise InputError(
                f"{self.name} does not end in one linear layer, so it cannot be adapted. For a local "
                "threshold, audit it with --sensitivity, and give that folder to predict as --audit."
            )
        return layer

    @full_precision()
    def _last_call(self, inputs: Tensor) -> tuple[nn.Linear | None, Tensor, Tensor]:
        """The linear layer that ran last, what it was given, and the network's outputs."""
        last: list[tuple[nn.Linear | None, Tensor]] = [(None, inputs)]

        def note(layer: nn.Linear, arguments: tuple[Tensor, ...]) -> None:
            last[0] = (layer, arguments[0])

        layers = [each for each in self.network.modules() if isinstance(each, nn.Linear)]
        hooks = [each.register_forward_pre_hook(note) for each in layers]
        try:
            outputs = self.network(inputs)
        finally:
            for hook in hooks:
                hook.remove()
        return *last[0], outputs
