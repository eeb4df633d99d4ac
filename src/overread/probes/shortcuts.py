"""How much of the gap between the classes follows each cause of a shortcut, and the verdict on that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from overread.arrays import chunks
from overread.devices import full_precision, to_device
from overread.edits.causes import CAUSES, IN_TRAINING, Editor, Sample, pairs_at_once
from overread.errors import InputError
from overread.measures.intervals import FEWEST_PATIENTS, TAIL, WORST_FIRST, Estimate
from overread.models.inference import inference_copy
from overread.probes.hosts import Hosts
from overread.probes.interim_analyses import (
    FEWEST_TO_FAIL,
    FIRST_ANALYSIS,
    Logits,
    Model,
    Verdict,
    interim_analyses,
    until_clear,
)
from overread.probes.swap import (
    Pairs,
    checked_pairs,
    class_pairs,
    exchanged,
    magnitude,
    margins,
    scores_of_changed,
    shares_by_class_pair,
)
from overread.probes.sway import DECIDING, KINDS, NOT_MEASURED, Sway, sway_of
from overread.runtime import Runtime

SHORTCUT_SHARE = 0.05
HARMLESS_SHARE = 0.1  # fixed on the development part of bench/planted
# Sway seeks its cues among the pairs that these probes saw, and 150 miss one on 3% of a class once in 100.
SCREENING = ("outside", "objects")
FEWEST_SCREENED = 150


def share_status(share: Estimate, patient_pairs: int) -> Verdict:
    # A negative share is a shortcut too: one whose cue runs the other way in these films.
    if patient_pairs >= FEWEST_TO_FAIL and (share.low > SHORTCUT_SHARE or share.high < -SHORTCUT_SHARE):
        return "fail"
    if patient_pairs < FEWEST_PATIENTS:
        return "inconclusive"
    return "pass" if share.low > -HARMLESS_SHARE and share.high < HARMLESS_SHARE else "inconclusive"


@dataclass(frozen=True)
class Shortcuts:
    """What `shortcuts` found. `shares`, `statuses` and `pairs` are by cause.

    Attributes:
        status: "pass" if every cause passes, "fail" if one fails, and otherwise "inconclusive".
        cause: The failing cause with the largest share, or else with the largest sway, or None.
        shares: Each has a `value`, and `low` and `high`, which hold together at 95% however early it stopped.
        statuses: Each is the worse of the share's status and the sway's.
        pairs: How many pairs of films each share rests on.
        unmatched: Whether the classes differ in a style that no edit imitates, so acquisition cannot pass.
        sway: By cause, and for the whole `surroundings`: how far the worst cue moves the score.
    """

    status: Verdict
    cause: str | None
    shares: dict[str, Estimate]
    statuses: dict[str, Verdict]
    pairs: dict[str, int]
    unmatched: bool
    sway: dict[str, Sway]


class Judged(NamedTuple):
    """A probe's share for the two classes where it is worst."""

    status: Verdict
    share: Estimate
    classes: tuple[int, int]

    def rank(self) -> tuple[int, float]:
        """Sorts the worst first: by status, and then by size."""
        return WORST_FIRST.index(self.status), -magnitude(self.share)


@dataclass(frozen=True)
class Trial:
    """The pairs, and the interim analyses planned for them. In `logits`, the unedited films are under ""."""

    labels: np.ndarray
    pairs: Pairs
    tails: dict[int, float]

    @classmethod
    def planned(cls, labels: np.ndarray, pairs: Pairs, stop_early: bool) -> "Trial":
        return cls(labels, pairs, interim_analyses(len(pairs), stop_early, len(class_pairs(labels))))

    def effects(self, logits: Logits, probe: str) -> np.ndarray:
        """[2, pairs]: what the edit is worth, and what the whole films are."""
        count = logits[probe].shape[1]
        s = margins(np.concatenate([logits[""][:, :count], logits[probe]]), self.labels, self.pairs[:count])
        # Objects are taken off both classes. The other edits exchange something, and so count it twice.
        return np.stack([exchanged(*s) * (2 if probe == "objects" else 1), s[0] - s[1]])

    @property
    def patient_pairs(self) -> int:
        """Of the two classes that have fewest."""
        return min(
            (self._patient_pairs(each, len(self.pairs)) for each in class_pairs(self.labels)), default=0
        )

    def _patient_pairs(self, classes: tuple[int, int], count: int) -> int:
        seen = self.pairs[:count]
        return len(set(seen.patient_pair[seen.of_classes(self.labels, classes)]))

    def share(self, seeds: Sequence[Logits], probes: Sequence[str]) -> Estimate:
        """The mean over some models, each on its own probe and as many pairs as it needed."""
        return self.worst_class_pair(seeds, probes).share

    def worst_class_pair(self, seeds: Sequence[Logits], probes: Sequence[str]) -> Judged:
        """A shortcut that tells only two of the classes apart would be lost in a mean over all of them."""
        effects = list(map(self.effects, seeds, probes))
        count = max(each.shape[1] for each in effects)
        padded = [
            np.pad(each, [(0, 0), (0, count - each.shape[1])], constant_values=np.nan) for each in effects
        ]
        part, total = np.stack(padded, axis=1)
        shares = shares_by_class_pair(part, total, self.pairs[:count], self.labels, self.tails[count])
        judged = [
            Judged(share_status(share, self._patient_pairs(classes, count)), share, classes)
            for classes, share in shares.items()
        ]
        return min(judged, key=Judged.rank)

    def judged(self, logits: Logits) -> dict[str, Judged]:
        """By probe, worst first."""
        found = {}
        for probe in filter(None, logits):
            found[probe] = self.worst_class_pair([logits], [probe])
            if found[probe].status == "pass" and self._is_too_soon(probe, logits[probe].shape[1]):
                found[probe] = found[probe]._replace(status="inconclusive")
        return dict(sorted(found.items(), key=lambda each: each[1].rank()))

    def _is_too_soon(self, probe: str, count: int) -> bool:
        """Whether so few pairs could miss a cue that only some films have, and there are more."""
        fewest = FEWEST_SCREENED if probe in SCREENING else FIRST_ANALYSIS + 1
        return count < min(len(self.pairs), fewest * len(class_pairs(self.labels)))

    def has_failed(self, logits: Logits) -> bool:
        return any(each.status == "fail" for each in self.judged(logits).values())

    def worst_probes(self, logits: Logits) -> dict[str, str]:
        """The probe that speaks for each cause."""
        order = list(self.judged(logits))
        return {cause: next(probe for probe in order if cause_of(probe) == cause) for cause in CAUSES}

    def is_outdone(self, logits: Logits, probe: str) -> bool:
        """Once a probe has failed, only those go on that might yet be the larger cause."""
        if not (probe and probe in logits):
            return False
        judged = self.judged(logits)
        failed = [magnitude(each.share) for each in judged.values() if each.status == "fail"]
        return bool(failed) and magnitude(judged[probe].share) <= max(failed)

    def still_open(self, logits: Logits) -> list[str]:
        return [
            probe
            for probe, judged in self.judged(logits).items()
            if judged.status == "inconclusive"
            and logits[probe].shape == logits[""].shape
            and not self.is_outdone(logits, probe)
        ]

    def found(self, logits: Logits, unmatched: bool, sway: dict[str, Sway] = NOT_MEASURED) -> Shortcuts:
        """Without `sway`, the statuses are those of the shares alone."""
        judged = self.judged(logits)
        probes = self.worst_probes(logits)
        statuses = {cause: judged[probe].status for cause, probe in probes.items()}
        if unmatched and statuses["acquisition"] == "pass":
            statuses["acquisition"] = "inconclusive"
        failing = [cause_of(probe) for probe, each in judged.items() if each.status == "fail"]
        for cause in sorted(DECIDING, key=lambda cause: -np.nan_to_num(sway[cause].value)):
            statuses[cause] = min(statuses[cause], sway[cause].status or "pass", key=WORST_FIRST.index)
            failing += [cause] * (sway[cause].status == "fail")
        return Shortcuts(
            status=min(statuses.values(), key=WORST_FIRST.index),
            cause=failing[0] if failing else None,
            shares={cause: judged[probe].share for cause, probe in probes.items()},
            statuses=statuses,
            pairs={cause: logits[probe].shape[1] for cause, probe in probes.items()},
            unmatched=unmatched,
            sway=sway,
        )

    def sway(
        self, test: Sample, logits: Logits, read: Callable[[Tensor], Tensor]
    ) -> tuple[dict[str, Sway], dict[str, Tensor]]:
        """One model's sway of each kind, for its worst two classes, and each kind's most moved film.

        `logits` are what `run` gave for it. If a share has failed and stopped the probes, none is measured.
        """
        if len(self.tails) > 1 and self.has_failed(logits):
            return dict(NOT_MEASURED), {}
        seen = self.pairs[: logits["outside"].shape[1]]
        tail = TAIL / len(class_pairs(self.labels))
        by_class_pair = []
        for classes in class_pairs(self.labels):
            places = seen.of_classes(self.labels, classes)
            if len(places):
                scores = {name: _score(each, classes) for name, each in logits.items()}
                score = partial(_read_score, read, classes)
                hosts = Hosts(seen[places], test, score, scores[""][:, places])
                painted_out = scores["objects"][:, places[places < scores["objects"].shape[1]]]
                by_class_pair.append(sway_of(hosts, classes, scores["outside"][:, places], painted_out, tail))
        worst = {
            kind: min((each[kind] for each in by_class_pair), key=lambda each: each[0].rank())
            for kind in KINDS
        }
        examples = {kind: example for kind, (_, example) in worst.items() if example is not None}
        return {kind: sway for kind, (sway, _) in worst.items()}, examples

    def run(
        self,
        editor: Editor,
        models: Sequence[Model],
        read: Callable[[Tensor, list[Model]], dict[Model, Tensor]],
        watch: Callable[[Model, Logits], None] = lambda model, logits: None,
    ) -> dict[Model, Logits]:
        """`read` gives some models' logits on some films."""
        unedited: dict[Model, np.ndarray] = {}

        def logits_of(active: list[Model], films: Tensor) -> np.ndarray:
            """[films, models, classes]."""
            found = read(films, active)
            return np.stack([found[model].numpy() for model in active], axis=1)

        def score(probe: str, part: slice, active: list[Model]) -> dict[Model, np.ndarray]:
            pairs = self.pairs[part]
            at_once = editor.test.pairs_at_once
            if not probe:
                rows = np.r_[pairs.p, pairs.q]
                batches = (editor.test.to_edit(rows[some])[0] for some in chunks(len(rows), 2 * at_once))
                whole = np.concatenate([logits_of(active, films) for films in batches])
                for place, model in enumerate(active):
                    unedited[model] = whole[:, place].reshape(2, len(pairs), -1)
            logits = np.stack([unedited[model] for model in active], axis=2)
            for some in chunks(len(pairs), at_once) if probe else []:
                before, after = editor.edited(probe, pairs.p[some], pairs.q[some])
                changed, found = scores_of_changed(before, after, partial(logits_of, active))
                if found is not None:
                    logits[:, some][changed.reshape(2, -1)] = found
            return {model: logits[:, :, place] for place, model in enumerate(active)}

        def still_open(model: Model, logits: Logits) -> list[str]:
            probes = self.still_open(logits) if logits else editor.probes
            return ["", *probes] if probes else []

        return until_clear(models, self.tails, still_open, score, watch, self.is_outdone)


def _score(logits: np.ndarray, classes: tuple[int, int]) -> np.ndarray:
    return logits[..., classes[0]].astype(np.float64) - logits[..., classes[1]]


def _read_score(read: Callable[[Tensor], Tensor], classes: tuple[int, int], films: Tensor) -> np.ndarray:
    return _score(read(films).numpy(), classes)


def cause_of(probe: str) -> str:
    return probe.removesuffix(IN_TRAINING)


def shortcuts(
    model: Callable[[Tensor], ArrayLike],
    films: ArrayLike,
    masks: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    stop_early: bool = True,
) -> Shortcuts:
    """Tests whether a model relies on the surroundings, acquisition, framing, or objects over the lungs.

    Args:
        model: Any callable from grey films [N, 1, H, W] in [0, 1], on the CPU, to logits [N, classes]. One
            logit counts as that of class 1. A module is read in evaluation mode, on its own device.
        films: Test films, [N, 1, H, W] in [0, 1].
        masks: [N, H, W], true on the region that holds the disease.
        labels: Each film's class number.
        groups: Each film's patient. Without them, every film counts as its own.
        stop_early: Whether to stop once the answer is clear. Without it, every share rests on all the pairs.
    """
    images = torch.as_tensor(films).detach().cpu().float()
    if images.ndim != 4 or images.shape[1] != 1 or not (images.min() >= 0 and images.max() <= 1):
        raise InputError(
            "Films must be grey, [N, 1, H, W], and from 0 to 1. Normalise them inside the model."
        )
    example = images[:1]
    if isinstance(model, nn.Module):
        example = example.to(next(model.parameters(), example))
    runtime = Runtime(example.device)
    logits_of = _as_logits(model, example, runtime)
    lungs, classes, usable, pairs = checked_pairs(
        images, masks, labels, groups, logits_of(images[:1]).shape[1]
    )

    def read(rows: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
        return to_device(images[rows], device), to_device(lungs[rows], device)

    at_once = pairs_at_once(runtime.batch_size(_in_colour(example)))
    editor = Editor(Sample(read, classes, usable, runtime.device, at_once))
    trial = Trial.planned(classes, pairs, stop_early)
    logits = trial.run(editor, [0], lambda films, _: {0: logits_of(films)})[0]
    sway, _ = trial.sway(editor.test, logits, logits_of)
    found = trial.found(logits, False, sway)
    return found if found.status == "fail" else trial.found(logits, editor.unmatched, sway)


def _in_colour(films: Tensor) -> Tensor:
    """As the network within a model most likely takes them, which sets the batch size."""
    return films.expand(-1, 3, -1, -1)


@full_precision()
@torch.no_grad()
def _as_logits(
    model: Callable[[Tensor], ArrayLike], example: Tensor, runtime: Runtime
) -> Callable[[Tensor], Tensor]:
    if isinstance(model, nn.Module):
        model, _ = inference_copy(model, example)

    @full_precision()
    @torch.no_grad()
    def logits_of(films: Tensor) -> Tensor:
        def outputs(part: slice) -> Tensor:
            return torch.as_tensor(model(films[part].to(example, copy=True)))

        batches = list(runtime.in_batches(outputs, len(films), _in_colour(example)))
        logits = torch.cat(batches).cpu().float().reshape(len(films), -1)
        if not logits.isfinite().all():
            raise InputError("The model's outputs are not finite.")
        return torch.cat([0 * logits, logits], dim=1) if logits.shape[1] == 1 else logits

    return logits_of
