"""Logits on the edits behind each cause of a shortcut, for as many pairs as each classifier needs."""

from functools import lru_cache, partial

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from overread.classifier.classifiers import Classifier
from overread.devices import to_device
from overread.edits.causes import Editor, Fitted, Sample, pairs_at_once
from overread.evidence.batch_runner import BatchRunner
from overread.evidence.probes import pairs_of
from overread.films.masks import Masks
from overread.probes.interim_analyses import Logits
from overread.probes.shortcuts import Trial
from overread.probes.swap import margins, one_per_patient
from overread.probes.sway import NOT_MEASURED, Sway
from overread.progress import say
from overread.runfolder.jobs import Task, fingerprint, job, write_json

SWAYS = TypeAdapter(dict[str, Sway])


def trial_of(masks: Masks, count: int | None, stop_early: bool) -> Trial:
    pairs = pairs_of(masks.films, masks)[:count]
    return Trial.planned(masks.films.labels, pairs, stop_early)


def _sample(masks: Masks, runner: BatchRunner) -> Sample:
    films = masks.films
    usable = one_per_patient(np.flatnonzero(masks.faults == ""), films.labels, films.groups)

    def read(rows: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
        chosen = films[rows]
        return chosen.images(device), to_device(masks.of(chosen), device)

    return Sample(read, films.labels, usable, runner.device, pairs_at_once(runner.batch_size))


@lru_cache(maxsize=1)
def _fitted_on(films: str) -> Fitted:
    """By the fingerprint of the films. Each model that shares no trunk has a call of its own."""
    return {}


def _logits_of(runner: BatchRunner, model: Classifier, films: Tensor) -> Tensor:
    return runner.logits(films, [model])[model]


def _most_moved(trial: Trial, logits: Logits) -> dict[str, tuple[int, int]]:
    """By probe, the side and pair of the film that it moves furthest, in the direction of its mean effect."""
    shown = {}
    for probe in filter(None, logits):
        count = logits[probe].shape[1]
        moves = margins(logits[""][:, :count] - logits[probe], trial.labels, trial.pairs[:count])
        moves[1] *= -1  # so that both sides count towards the other class
        if moves.any():
            side, place = np.unravel_index((moves if moves.sum() > 0 else -moves).argmax(), moves.shape)
            shown[probe] = (int(side), int(place))
    return shown


def stored_sway(task: Task) -> dict[str, Sway]:
    return SWAYS.validate_json((task.folder / "sway.json").read_bytes())


@job("causes", version=7, together=True)
def probe_causes(
    out: dict[Classifier, Task], masks: Masks, training: Masks | None, count: int | None, stop_early: bool
) -> None:
    """Stores each probe's logits and each kind of sway, with the film that each of them moves most.

    It reads its few unedited films itself, so that the verdict need not wait for all the predictions.
    """
    trial = trial_of(masks, count, stop_early)
    runner = BatchRunner(list(out))
    fitted = _fitted_on(fingerprint([masks, training, count]))
    editor = Editor(_sample(masks, runner), _sample(training, runner) if training else None, fitted)
    untold = {model for model in out if not model.task}  # a study's run is judged with its other seeds

    def tell_failure(model: Classifier, logits: Logits) -> None:
        if model in untold and trial.has_failed(logits):
            untold.remove(model)
            say(f"{model.name} relies on a shortcut. Finding the largest cause.")

    found = trial.run(editor, list(out), runner.logits, tell_failure) if len(trial.pairs) else {}
    for model, task in out.items():
        sway = NOT_MEASURED
        swayed: dict[str, Tensor] = {}
        if model in found:
            sway, swayed = trial.sway(editor.test, found[model], partial(_logits_of, runner, model))
        failed = model in found and trial.found(found[model], False, sway).status == "fail"
        unmatched = model in found and not failed and editor.unmatched
        shown = _most_moved(trial, found.get(model, {}))
        examples = {
            probe: editor.edited(probe, trial.pairs.p[[place]], trial.pairs.q[[place]])[1][side]
            for probe, (side, place) in shown.items()
        }
        examples = {probe: film.cpu() for probe, film in examples.items()}
        with task.writing() as folder:
            np.savez(folder / "logits.npz", allow_pickle=False, **found.get(model, {}))
            np.savez(folder / "examples.npz", allow_pickle=False, **examples)
            np.savez(folder / "swayed.npz", allow_pickle=False, **swayed)
            (folder / "sway.json").write_bytes(SWAYS.dump_json(sway))
            write_json(
                folder / "result.json", {"failed": failed, "unmatched": bool(unmatched), "shown": shown}
            )
