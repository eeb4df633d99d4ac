"""`overread predict`: a model's calls on new films, and a reason for each film that gets none."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, softmax

from overread.calling.audited import cards_of
from overread.calling.other_site import local_threshold_advice, other_site_warnings
from overread.calling.outputs import Asked, Output, outputs_asked
from overread.classifier.assumptions import (
    announce_config,
    assumed_preprocessing,
    require_settled,
    require_varying,
)
from overread.classifier.cards import Card, read_cards
from overread.classifier.classifiers import Classifier
from overread.classifier.loaded import LoadedModel
from overread.classifier.loaders.table import load_models
from overread.classifier.module import ClassLogits
from overread.classifier.names import Model
from overread.classifier.user import load_options, user_config
from overread.data.framing import Framing, in_8_bits
from overread.data.own_framing import Transform
from overread.devices import to_device
from overread.evidence.batch_runner import BatchRunner
from overread.evidence.explainers import Explainer, GradCam, Occlusion, Subject, refusal_of
from overread.imaging.images import read_as_stored
from overread.measures.classification import calls
from overread.models.inference import frozen_copy
from overread.models.packed import pack_convolutions
from overread.progress import track
from overread.runfolder.folder import RunFolder
from overread.runfolder.predictions import Map
from overread.runtime import Runtime
from overread.settings.spec import Spec, load_spec, merge
from overread.workflows.steps.new_films import screened_batches

PROFILED = 48  # films


@dataclass(frozen=True)
class Predictions:
    table: pd.DataFrame
    sample: list[np.ndarray]  # of the films that were scored, spread over all of them
    of_another_site: list[str]  # the first of the table's warnings, which come before any call is told


def open_model(
    path: Model,
    spec: Spec,
    audit: Path | None,
    loader: Callable[[str], Any] | str | None,
    transform: Transform | None,
    trust_code: bool,
) -> "Scorer":
    """Loads the model and settles its config. It stops where a call would rest on a guess."""
    cards = read_cards(RunFolder(audit)) if audit else []
    opening = _over_card(spec, cards[0][1]) if cards else spec  # an audit opens all of its models alike
    (model,) = load_models([path], load_options(opening), loader, trust_code)
    own_cards = cards_of(model, cards, audit) if audit else list(model.cards)
    asked = outputs_asked(model, user_config(spec, transform), own_cards, audit)
    configs = [each.config for each in asked.outputs]
    card = next((each.card for each in asked.outputs if each.card), None)
    if not (card or model.own_weights):
        require_varying(model.name, ClassLogits(model, *configs), configs)
    for config in configs:
        require_settled(model, config, audited=audit is not None)
    announce_config(model, *configs)
    framing = configs[0].input.framing(transform or model.stated.transform)
    advice = local_threshold_advice(path, model, asked)
    return Scorer(model, asked, framing, card, _over_card(spec, card) if card else spec, advice)


def _over_card(spec: Spec, card: Card) -> Spec:
    """The user's settings, laid over those that the card's audit loaded the model and screened films by."""
    return load_spec("audit", flags=merge(card.settings, spec.changes))


class Scorer:
    """Scores films with one model, which reads each once for all its `outputs`.

    `card` is that of any one of them, for what they share.
    """

    def __init__(
        self, model: LoadedModel, asked: Asked, framing: Framing, card: Card | None, spec: Spec, advice: str
    ) -> None:
        self.loaded = model
        self.outputs = asked.outputs
        self.by_finding = asked.by_finding
        self.unaudited = asked.unaudited
        self.framing = framing
        self.card = card
        self.screening = spec.data
        self.advice = advice  # for films of another site
        configs = [each.config for each in self.outputs]
        copy = partial(frozen_copy, ClassLogits(model, *configs))
        self.model = Classifier(model.name, "", configs[0], Runtime.named(spec.device), copy, copy)
        self.runner = BatchRunner([self.model])
        pack_convolutions(self.runner.tails[self.model].members[0])

    def score(self, paths: Sequence[Path]) -> Predictions:
        problems: list[str] = []
        logits = [np.empty((0, sum(len(each.classes) for each in self.outputs)), np.float32)]
        sample: list[np.ndarray] = []
        stride = max(1, len(paths) // PROFILED)
        scored = 0
        for batch in screened_batches(paths, self.framing, self.screening, self.model.device):
            problems += batch.problems
            if len(batch.pixels):
                images = to_device(batch.pixels, self.model.device)[:, None] / 255
                logits.append(self.runner.logits(images)[self.model].numpy())
                sample += list(batch.pixels[-scored % stride :: stride].copy())
                scored += len(images)
        table = self._table(paths, problems, np.concatenate(logits))
        of_another_site = other_site_warnings(sample, self.outputs, self.advice)
        table.attrs["warnings"] = of_another_site + self._warnings_of_model()
        return Predictions(table, sample, of_another_site)

    def columns_of(self, output: Output) -> tuple[str, str]:
        """Those of its probability and its call."""
        return (
            (f"p_{output.finding}", f"call_{output.finding}") if self.by_finding else ("probability", "call")
        )

    def explained(self, scored: Predictions, count: int) -> Iterator[tuple[Path, np.ndarray, list[Map]]]:
        """For the most probable films: the file, the whole film, and a map for each call, likeliest first.

        Of several findings, only those that are called count.
        """
        table = scored.table
        chances = pd.DataFrame(dict(enumerate(map(partial(self._to_explain, table), self.outputs))))
        chosen = chances.max(axis=1).dropna().nlargest(count).index
        if chosen.empty:
            return
        config = self.model.config.input
        references = torch.from_numpy(np.stack(scored.sample))[:, None] / 255

        @cache
        def explainer(place: int) -> tuple[Explainer, Subject]:
            network = ClassLogits(self.loaded, self.outputs[place].config).to(self.model.device)
            subject = Subject(network, config, references, self.model.runtime)
            return Occlusion() if refusal_of(GradCam(), subject) else GradCam(), subject

        for row in track(list(chosen), "Explaining"):
            path = Path(table["path"][row])
            film = in_8_bits(read_as_stored(path))
            inputs = config.normalise(torch.tensor(self.framing.film(film))[None, None] / 255)
            maps = []
            for place in chances.loc[row].dropna().sort_values(ascending=False).index:
                output = self.outputs[place]
                probability, call = (table[name][row] for name in self.columns_of(output))
                explain, subject = explainer(place)
                heat = explain(subject, inputs, torch.tensor([output.classes.index(call)])).values[0]
                about = output.finding if len(output.classes) == 2 else call
                log_odds = output.config.decision.threshold
                threshold = None if log_odds is None else float(expit(log_odds))
                warnings = _warnings_of(output)
                maps.append(Map(call, about, probability, heat.numpy(), explain.name, threshold, warnings))
            yield path, film, maps

    def _to_explain(self, table: pd.DataFrame, output: Output) -> pd.Series:
        probability, call = self.columns_of(output)
        return (
            table[probability].where(table[call] == output.finding) if self.by_finding else table[probability]
        )

    def _table(self, paths: Sequence[Path], problems: list[str], logits: np.ndarray) -> pd.DataFrame:
        """Of two classes the probability is the positive one's. Of more, it is the call's."""
        reasons = np.array(problems, object)
        finite = np.isfinite(logits).all(axis=1)
        rows = np.flatnonzero(reasons == "")
        reasons[rows[~finite]] = "the model's output is not finite"
        rows = rows[finite]
        by_output = np.split(logits[finite].astype(np.float64), len(self.outputs), axis=1)
        columns: dict[str, Any] = {"path": list(map(str, paths))}
        by_class = {}
        for output, own in zip(self.outputs, by_output, strict=True):
            classes = output.classes
            chances = np.full((len(paths), len(classes)), np.nan)
            chances[rows] = softmax(own, axis=1)
            threshold = output.config.decision.threshold
            thresholds = None if threshold is None else np.array([threshold])
            called = np.full(len(paths), "", object)
            called[rows] = np.array(classes)[calls(own[None], thresholds)[0]]
            probability, call = self.columns_of(output)
            columns[probability] = chances[:, 1] if len(classes) == 2 else chances.max(axis=1)
            columns[call] = called.tolist()
            if len(classes) > 2:
                by_class = {f"p_{name}": each for name, each in zip(classes, chances.T, strict=True)}
        return pd.DataFrame(columns | {"problem": reasons.tolist()} | by_class)

    def assumptions(self) -> list[str]:
        """The warnings of the model that hold for all its findings."""
        found = []
        config = self.model.config
        assumed = assumed_preprocessing(config)
        if assumed:
            found.append(f"It was assumed that the model takes {assumed}.")
        if config.decision.is_numbered:
            found.append("Nothing names its outputs, so calls give their numbers. --classes names them.")
        return found

    def _warnings_of_model(self) -> list[str]:
        """What holds for several findings is said once, with their names."""
        found = self.assumptions()
        findings_by_warning: dict[str, list[str]] = {}
        for output in self.outputs:
            for warning in _warnings_of(output):
                findings_by_warning.setdefault(warning, []).append(output.finding)
        for warning, findings in findings_by_warning.items():
            found.append(f"{', '.join(findings)}: {warning}" if self.by_finding else warning)
        if self.unaudited:
            found.append(f"{', '.join(self.unaudited)}: Not audited, and so not scored.")
        return found


def _warnings_of(output: Output) -> list[str]:
    found = []
    card = output.card
    if output.config.decision.threshold is None and len(output.classes) == 2:
        cause = (
            "Its audit chose no threshold, for want of validation films"
            if card
            else "The model came with no threshold"
        )
        found.append(f"{cause}, so calls are made at 0.5. --threshold sets another.")
    if not card:
        found.append("Nothing says that this model was audited, or what its training films look like.")
    elif card.objections:
        found.append(" ".join(["This model did not pass its audit.", *card.objections]))
    return found
