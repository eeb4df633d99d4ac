"""Sway: how far a model's score moves when nothing about the disease does.

A share sees only a cue that follows the label in the test films. Sway also sees one that is rare, or that
both classes carry alike.
"""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from overread.arrays import chunks
from overread.measures.intervals import TAIL, UNDEFINED, WORST_FIRST, Estimate, Number
from overread.probes import cue_search
from overread.probes.hosts import Cue, Hosts, towards_other_class
from overread.probes.interim_analyses import (
    FEWEST_TO_FAIL,
    FIRST_ANALYSIS,
    Verdict,
    interim_analyses,
)
from overread.probes.swap import share_of_total

# An honest network that overfits is swayed by its whole surroundings, and by a zoom. So those only show
# fragility, and these decide.
DECIDING = ("outside", "acquisition", "objects")
KINDS = ("outside", "acquisition", "framing", "objects", "surroundings")
SHORTCUT_SWAY = 0.4  # both bars were fixed on the development part of bench/planted
HARMLESS_SWAY = 0.45
TRYOUT_PAIRS = 6
LIKELY_PASSES = 400  # for the estimate of time
CLEAR_CALL = 0.1  # of the gap. Any edit turns a call that lies closer than this to the threshold.


@dataclass(frozen=True)
class Sway:
    """How far the worst cue of one kind moves the score, on patients who had no part in finding it.

    Attributes:
        status: None for a kind that only shows fragility, and for one that was not measured.
        cue: The cue in words, or "" if there was none to try.
        value, low, high: The movement as a share of the gap between the classes, and its interval.
        logits: The same movement in logits.
        classes: The two classes. A score is the logit of the first less that of the second.
        films: [2, pairs]: the positions of the films of the first class, and of those of the second.
        before, after: Their scores as they are, and with the cue pushing each towards the other class.
    """

    status: Verdict | None = None
    cue: str = ""
    value: Number = math.nan
    low: Number = math.nan
    high: Number = math.nan
    logits: Number = math.nan
    classes: tuple[int, int] = (1, 0)
    films: tuple[list[int], list[int]] = ([], [])
    before: tuple[list[float], list[float]] = ([], [])
    after: tuple[list[float], list[float]] = ([], [])

    def turned(self, threshold: float = 0) -> float:
        """The share of the clear, right calls that the cue makes wrong. `threshold` is a score."""
        if not self.cue:
            return self.value
        before, after = ((np.array(each) - threshold) * [[1], [-1]] for each in (self.before, self.after))
        clear = before > CLEAR_CALL * abs(before.mean(axis=1).sum())
        return float((after[clear] < 0).mean()) if clear.any() else math.nan

    def rank(self) -> tuple[int, float]:
        """Sorts the worst first: by status, and then by size."""
        return WORST_FIRST.index(self.status or "pass"), -float(np.nan_to_num(self.value))

    @property
    def most_moved(self) -> tuple[int, int]:
        """Where in `films` the film lies that the cue moves furthest."""
        moves = towards_other_class(np.array(self.before), np.array(self.after))
        side, place = np.unravel_index(moves.argmax(), moves.shape)
        return int(side), int(place)


NOT_MEASURED = dict.fromkeys(KINDS, Sway())


def sway_status(sway: Estimate, patient_pairs: int) -> Verdict:
    if patient_pairs < FEWEST_TO_FAIL:
        return "inconclusive"
    if sway.low > SHORTCUT_SWAY:
        return "fail"
    return "pass" if sway.high < HARMLESS_SWAY else "inconclusive"


def sway_of(
    hosts: Hosts, classes: tuple[int, int], swapped: np.ndarray, painted_out: np.ndarray, tail: float = TAIL
) -> dict[str, tuple[Sway, Tensor | None]]:
    """For each of KINDS, its sway, and the film that it moves most as the cue leaves it.

    `swapped` and `painted_out` are the hosts' scores under the lung swap, and with their objects painted out.
    """
    candidates = {
        "outside": cue_search.patches(hosts, swapped),
        "acquisition": cue_search.styles(hosts),
        "framing": cue_search.zooms(),
        "objects": cue_search.objects(hosts, painted_out),
        "surroundings": cue_search.whole_surroundings(hosts, swapped),
    }
    found: dict[str, tuple[Sway, Tensor | None]] = {}
    for kind, cues in candidates.items():
        if cues:
            cue, fresh = _strongest(hosts, cues)
            found[kind] = _confirmed(hosts, classes, cue, fresh, kind in DECIDING, tail)
        else:
            found[kind] = (Sway("pass", "", 0, 0, 0, 0, classes), None)
    return found


def _strongest(hosts: Hosts, cues: list[Cue]) -> tuple[Cue, np.ndarray]:
    """The cue that does most in a tryout on a few pairs, and the places of the pairs that had no part."""
    used = [donor for cue in cues for donor in cue.donors]
    others = hosts.apart_from(used)
    tryout = others[::-1][: min(TRYOUT_PAIRS, len(others) // 4)]
    if len(cues) == 1 or not len(tryout):
        return cues[0], others
    before = hosts.unedited[:, tryout]
    best = max(cues, key=lambda cue: towards_other_class(before, hosts.under(cue, tryout)[0]).sum())
    return best, hosts.apart_from([*used, *hosts.pairs.patient_pair[tryout]])


def _confirmed(
    hosts: Hosts, classes: tuple[int, int], cue: Cue, fresh: np.ndarray, decides: bool, tail: float
) -> tuple[Sway, Tensor | None]:
    """Measures a cue on the `fresh` pairs, until its status is clear."""
    status: Verdict | None = "inconclusive" if decides else None
    if not len(fresh):
        return Sway(status, classes=classes), None
    tails = interim_analyses(len(fresh)) if decides else {min(len(fresh), FIRST_ANALYSIS): TAIL}
    after = np.empty((2, 0))
    moves = np.full(len(hosts.pairs), np.nan)  # the gap rests on all the pairs, and so is the surer
    gaps = np.sign(hosts.gap) * (hosts.unedited[0] - hosts.unedited[1])
    size = UNDEFINED
    furthest = -np.inf
    example = None
    for stop, spent in tails.items():
        added = fresh[after.shape[1] : stop]
        for places in (added[part] for part in chunks(len(added), hosts.films.pairs_at_once)):
            scores, edited = hosts.under(cue, places)
            after = np.c_[after, scores]
            moved = towards_other_class(hosts.unedited[:, places], scores)
            moves[places] = moved.sum(axis=0)
            if moved.max() > furthest:
                furthest = moved.max()
                example = edited.flatten(0, 1)[int(moved.argmax())].to("cpu", copy=True)
        size = share_of_total(moves[None], gaps[None], hosts.pairs.patient_pair, spent * tail / TAIL)
        if decides:
            status = sway_status(size, len(set(hosts.pairs.patient_pair[fresh[:stop]])))
        if status != "inconclusive":
            break
    used = fresh[: after.shape[1]]
    sway = Sway(
        status,
        cue.name,
        size.value,
        size.low,
        size.high,
        float(np.nanmean(moves)),
        classes,
        tuple(hosts.rows[:, used].tolist()),
        tuple(hosts.unedited[:, used].tolist()),
        (after[0].tolist(), after[1].tolist()),
    )
    return sway, example
