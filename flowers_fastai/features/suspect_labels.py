"""Ranks labels by how much the photos that look most alike disagree with them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..tasks.arrays import Floats, softmax, unit_rows
from ..tasks.task import Targets

_NEIGHBOURS = 20
_SHARPNESS = 10.0
_CLEAR_MAJORITY = 0.85  # Look-alikes often differ in a second label, so a bare majority says little.
_BLOCK_CELLS = 2**24
_VOTERS = 2**14


def suspect_labels(features: Floats, targets: Targets) -> tuple[Floats, NDArray[np.intp]]:
    """With one label a photo: the neighbours' vote for the best other class less that for its own, and that class."""
    suspicion, suggested = np.zeros(len(targets)), np.zeros(len(targets), np.intp)
    for block, votes in _votes(features, targets):
        others = np.where(targets[block], -1, votes)
        suspicion[block], suggested[block] = others.max(axis=1) - votes[targets[block]], others.argmax(axis=1)
    # A photo alone in its class has no neighbour that could agree with it.
    return np.where(targets.sum(axis=0)[targets.argmax(axis=1)] > 1, suspicion, 0.0), suggested


def suspect_tags(features: Floats, targets: Targets) -> tuple[Floats, NDArray[np.intp]]:
    """With several labels a photo: by how much the neighbours outvote its most doubtful yes or no, and that class."""
    suspicion, suggested = np.zeros(len(targets)), np.zeros(len(targets), np.intp)
    for block, votes in _votes(features, targets):
        against = np.where(targets.sum(axis=0) > 1, np.abs(votes - targets[block]), 0)
        suspicion[block], suggested[block] = against.max(axis=1) - _CLEAR_MAJORITY, against.argmax(axis=1)
    return suspicion, suggested


def _votes(features: Floats, targets: Targets) -> Iterator[tuple[NDArray[np.intp], Floats]]:
    """Blocks of photos, with the weighted share of each one's nearest neighbours that have each class."""
    labels, centre = targets.argmax(axis=1), features.mean(axis=0, dtype=np.float32)
    voters = _voters(labels, np.bincount(labels))
    known = unit_rows(features[voters] - centre)
    typical = np.median(np.bincount(labels[voters])[labels])
    neighbours = int(np.clip(typical - 1, 1, min(_NEIGHBOURS, len(voters) - 1)))
    rows = max(1, _BLOCK_CELLS // len(voters))
    for start in range(0, len(targets), rows):
        block = np.arange(start, min(start + rows, len(targets)))
        similarity = unit_rows(features[block] - centre) @ known.T
        similarity[block[:, None] == voters] = -np.inf
        nearest = np.argpartition(similarity, -neighbours, axis=1)[:, -neighbours:]
        weights = softmax(_SHARPNESS * np.take_along_axis(similarity, nearest, axis=1))
        yield block, np.einsum("pn,pnc->pc", weights, targets[voters[nearest]])


def _voters(labels: NDArray[np.intp], sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    """All photos, or a sample in which the largest classes are thinned, so that time grows only with the count."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    place_in_class = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[by_class]]
    return np.sort(by_class[np.argsort(place_in_class, kind="stable")[: max(_VOTERS, 4 * len(sizes))]])
