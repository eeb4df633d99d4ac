"""Separability of all pairs of five twins at 224×224, against scikit-learn on the raw pixels."""

from itertools import combinations

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import StandardScaler, normalize
from timing import seconds, show

import overread as ov
from overread.measures.separability import folds_of

TWINS, FILMS = 5, 100


def field(count, cells):
    return F.interpolate(torch.randn(count, 1, cells, cells), 224, mode="bilinear")[:, 0]


def scikit_learn(first, second):
    rows = StandardScaler().fit_transform(normalize(np.concatenate([first, second]).reshape(2 * FILMS, -1)))
    twin, folds = np.repeat([0, 1], FILMS), PredefinedSplit(np.tile(folds_of(np.arange(FILMS)), 2))
    return (cross_val_predict(LogisticRegression(max_iter=1000), rows, twin, cv=folds) == twin).mean()


def run():
    torch.manual_seed(0)
    shared = field(FILMS, 56)  # each twin adds a faint habit of its own, and noise
    twins = [(shared + 0.03 * field(1, 56) + 0.5 * field(FILMS, 112)).numpy() for _ in range(TWINS)]
    pairs, ours, theirs = list(combinations(twins, 2)), [], []
    ov.separability(twins[0][:10], twins[1][:10])
    our_time = seconds(lambda: ours.extend(ov.separability(*pair).accuracy for pair in pairs))
    their_time = seconds(lambda: theirs.extend(scikit_learn(*pair) for pair in pairs))
    show("Separability", "pair", our_time / len(pairs), "scikit-learn", their_time / len(pairs), 10)
    gap = np.abs(np.subtract(ours, theirs)).max()
    print(f"  mean accuracy {np.mean(ours):.3f} against {np.mean(theirs):.3f}; largest gap {gap:.3f}")
