"""Fitting the RBF support vector machine."""

from itertools import combinations

import numpy as np
import torch
from sklearn.svm import SVC

from overread.models.svm import GAMMA, PENALTY, RbfSvm
from overread.streams import stream
from overread.training.trainer import Examples


def fit_svm(model: RbfSvm, training: Examples, order: int, class_weighting: bool = False) -> None:
    """The solver draws nothing, so only the order of the rows can change the fit."""
    rows = stream("order", order, 0).permutation(len(training.labels))
    solver = SVC(
        C=PENALTY, gamma=GAMMA, class_weight="balanced" if class_weighting else None, cache_size=1000
    )
    solver.fit(training.fetch(rows).flatten(1).cpu().numpy(), training.labels[rows].cpu().numpy())

    classes = len(solver.classes_)
    owner = np.repeat(np.arange(classes), solver.n_support_)
    sign = -1 if classes == 2 else 1  # scikit-learn flips a two-class margin to favour the second class
    alpha = [
        (owner == first) * solver.dual_coef_[second - 1] + (owner == second) * solver.dual_coef_[first]
        for first, second in combinations(range(classes), 2)
    ]
    state = {
        "support": solver.support_vectors_,
        "alpha": sign * np.stack(alpha),
        "intercept": sign * solver.intercept_,
    }
    model.margins.load_state_dict({name: torch.from_numpy(array).float() for name, array in state.items()})
