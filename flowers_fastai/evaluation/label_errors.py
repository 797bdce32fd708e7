"""Ranks labels by how much the photos that look most alike disagree with them."""

import numpy as np
from numpy.typing import NDArray

from .calibration import Floats, softmax, unit_rows

_NEIGHBOURS = 20
_SHARPNESS = 10.0
_BLOCK_CELLS = 2**24


def suspect_labels(features: Floats, labels: NDArray[np.int64]) -> tuple[Floats, NDArray[np.int64]]:
    """For each photo, the neighbours' vote for the best other class less that for its own, and that class."""
    unit, count, classes = unit_rows(features - features.mean(axis=0)), len(labels), int(labels.max()) + 1
    sizes = np.bincount(labels, minlength=classes)
    neighbours = int(np.clip(np.median(sizes[labels]) - 1, 1, min(_NEIGHBOURS, count - 1)))
    suspicion, suggested = np.zeros(count), np.zeros(count, np.int64)
    rows = max(1, _BLOCK_CELLS // count)
    for start in range(0, count, rows):
        block = np.arange(start, min(start + rows, count))
        similarity, own = unit[block] @ unit.T, np.arange(len(block))
        similarity[own, block] = -np.inf
        nearest = np.argpartition(similarity, -neighbours, axis=1)[:, -neighbours:]
        votes = np.zeros((len(block), classes))
        np.add.at(votes, (own[:, None], labels[nearest]), softmax(_SHARPNESS * similarity[own[:, None], nearest]))
        for_own = votes[own, labels[block]].copy()
        votes[own, labels[block]] = -1
        suspicion[block], suggested[block] = votes.max(axis=1) - for_own, votes.argmax(axis=1)
    # A photo alone in its class has no neighbour that could agree with it.
    return np.where(sizes[labels] > 1, suspicion, 0.0), suggested
