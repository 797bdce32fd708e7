"""Ranks labels by how much the photos that look most alike disagree with them."""

import numpy as np
from numpy.typing import NDArray

from ..tasks.calibration import Floats, softmax, unit_rows

_NEIGHBOURS = 20
_SHARPNESS = 10.0
_BLOCK_CELLS = 2**24
_VOTERS = 2**14


def suspect_labels(features: Floats, labels: NDArray[np.int64]) -> tuple[Floats, NDArray[np.int64]]:
    """For each photo, the neighbours' vote for the best other class less that for its own, and that class."""
    count, sizes, centre = len(labels), np.bincount(labels), features.mean(axis=0, dtype=np.float32)
    voters = _voters(labels, sizes)
    known = unit_rows(features[voters] - centre)
    typical = np.median(np.bincount(labels[voters])[labels])
    neighbours = int(np.clip(typical - 1, 1, min(_NEIGHBOURS, len(voters) - 1)))
    suspicion, suggested = np.zeros(count), np.zeros(count, np.int64)
    rows = max(1, _BLOCK_CELLS // len(voters))
    for start in range(0, count, rows):
        block = np.arange(start, min(start + rows, count))
        similarity, own = unit_rows(features[block] - centre) @ known.T, np.arange(len(block))
        similarity[block[:, None] == voters] = -np.inf
        nearest = np.argpartition(similarity, -neighbours, axis=1)[:, -neighbours:]
        votes, weights = np.zeros((len(block), len(sizes))), softmax(_SHARPNESS * similarity[own[:, None], nearest])
        np.add.at(votes, (own[:, None], labels[voters[nearest]]), weights)
        for_own = votes[own, labels[block]].copy()
        votes[own, labels[block]] = -1
        suspicion[block], suggested[block] = votes.max(axis=1) - for_own, votes.argmax(axis=1)
    # A photo alone in its class has no neighbour that could agree with it.
    return np.where(sizes[labels] > 1, suspicion, 0.0), suggested


def _voters(labels: NDArray[np.int64], sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    """All photos, or a sample in which the largest classes are thinned, so that time grows only with the count."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    place_in_class = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[by_class]]
    return np.sort(by_class[np.argsort(place_in_class, kind="stable")[: max(_VOTERS, 4 * len(sizes))]])
