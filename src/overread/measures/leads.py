"""Groups of like films that a model gets wrong: found on half of the patients, confirmed on the rest."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import hypergeom
from sklearn.cluster import KMeans

TELLING_VALUES, CLUSTERS = (1, 4, 12), (2, 4)
FEWEST_FILMS, MOST_TRIED = 5, 2
# To be confirmed, a group's error rate must be this high, this many times the others', and this unlikely.
LEAST_RATE, LEAST_RATIO, LARGEST_P = 0.5, 3, 0.002


@dataclass(frozen=True)
class Group:
    """`members` are true for its films, and `confirming` for the half that had no part in finding it."""

    family: str
    members: np.ndarray
    confirming: np.ndarray


def _p_value(members: np.ndarray, wrong: np.ndarray) -> float:
    """Fisher's exact test, on one side."""
    return float(hypergeom.sf(wrong[members].sum() - 1, len(wrong), wrong.sum(), members.sum()))


def _clusters(values: np.ndarray, wrong: np.ndarray, finding: np.ndarray) -> Iterator[np.ndarray]:
    """In the few values that most set the errors apart, as a small cue is lost among all of them."""
    values = (values - values[finding].mean(axis=0)) / (values[finding].std(axis=0) + 1e-6)
    telling = np.argsort(-np.abs(values[finding & wrong].mean(axis=0)))
    for count in TELLING_VALUES:
        for clusters in CLUSTERS:
            with warnings.catch_warnings(action="ignore"):  # there may be fewer distinct films than clusters
                fitted = KMeans(clusters, n_init=2, random_state=0).fit(values[finding][:, telling[:count]])
            nearest = fitted.predict(values[:, telling[:count]])
            yield from (nearest == each for each in range(clusters))


def failing_groups(families: dict[str, np.ndarray], wrong: np.ndarray) -> list[Group]:
    """The confirmed ones. The films are of one class and of different patients, in random order."""
    finding = np.arange(len(wrong)) % 2 == 0
    if min(wrong[finding].sum(), wrong[~finding].sum()) < FEWEST_FILMS - 1 or len(wrong) < 4 * FEWEST_FILMS:
        return []
    found = [
        Group(family, members, ~finding)
        for family, values in families.items()
        for members in _clusters(values, wrong, finding)
        if members[finding].sum() >= FEWEST_FILMS
    ]
    tried: list[Group] = []
    for group in sorted(found, key=lambda each: _p_value(each.members[finding], wrong[finding])):
        if len(tried) < MOST_TRIED and all(each.members[group.members].mean() < 0.5 for each in tried):
            tried.append(group)
    confirmed: list[Group] = []
    for group in tried:  # a second group must stand without the films of the first
        among = ~finding & ~np.any([each.members for each in confirmed], axis=0)
        if _stands(group.members[among], wrong[among]):
            confirmed.append(group)
    return confirmed


def _stands(members: np.ndarray, wrong: np.ndarray) -> bool:
    if min(members.sum(), (~members).sum()) < FEWEST_FILMS:
        return False
    rate = wrong[members].mean()
    return (
        rate >= max(LEAST_RATE, LEAST_RATIO * wrong[~members].mean()) and _p_value(members, wrong) < LARGEST_P
    )
