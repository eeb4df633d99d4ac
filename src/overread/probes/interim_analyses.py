"""Probing a few pairs at first, and more only while the answer is not clear.

Testing again and again would make a 95% interval wrong too often. So the interim analyses are planned, and
they share the interval's error between them (alpha spending).
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from itertools import count, takewhile
from typing import Literal, TypeVar

import numpy as np

from overread.measures.intervals import TAIL

Model = TypeVar("Model", bound=Hashable)
Logits = dict[str, np.ndarray]  # by probe, [2, pairs so far, classes]: for the films p, and for the films q
Verdict = Literal["fail", "inconclusive", "pass"]
FEWEST_TO_FAIL = 10  # patient pairs
FIRST_ANALYSIS = 24  # pairs, for each two classes
GROWTH = 8 / 3  # so 24, 64, 171 and 455 pairs, and so on
FIRST_TAILS = (0.001, 0.004, 0.001)  # and each later analysis takes half of the one before


def interim_analyses(pairs: int, early: bool = True, class_pairs: int = 1) -> dict[int, float]:
    """The pairs seen at each analysis, and the chance that it may put a bound on the wrong side."""
    sizes = takewhile(
        lambda size: early and 1.25 * size < pairs,
        (class_pairs * round(FIRST_ANALYSIS * GROWTH**n) for n in count()),
    )
    tails = {size: FIRST_TAILS[min(n, 2)] / 2 ** max(0, n - 2) for n, size in enumerate(sizes)}
    return tails | {pairs: TAIL - sum(tails.values())}


def until_clear(
    models: Iterable[Model],
    sizes: Iterable[int],
    still_open: Callable[[Model, Logits], Collection[str]],
    score: Callable[[str, slice, list[Model]], dict[Model, np.ndarray]],
    watch: Callable[[Model, Logits], None] = lambda model, logits: None,
    is_moot: Callable[[Logits, str], bool] = lambda logits, name: False,
) -> dict[Model, Logits]:
    """At each analysis, every model gets more pairs of the probes that are `still_open` for it.

    `watch` sees a model's logits each time that they grow. A probe that becomes moot midway stops.
    """
    found: dict[Model, Logits] = {model: {} for model in models}
    wanted = {model: still_open(model, {}) for model in found}
    start = 0
    for stop in sizes:
        for name in dict.fromkeys(name for names in wanted.values() for name in names):
            active = [each for each in wanted if name in wanted[each] and not is_moot(found[each], name)]
            for model, logits in (score(name, slice(start, stop), active) if active else {}).items():
                found[model][name] = np.concatenate([found[model].get(name, logits[:, :0]), logits], axis=1)
                watch(model, found[model])
        wanted = {model: still_open(model, found[model]) for model, names in wanted.items() if names}
        start = stop
    return found
