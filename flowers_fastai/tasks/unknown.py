"""Tells photos that are probably none of the classes: those less like the training photos than known ones are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .arrays import Flags, Floats, unit_rows

# The share of known photos that each signal may reject. Together they leave room under 5% for sampling error.
_REJECT_BY_SIMILARITY = 0.025
_REJECT_BY_CONFIDENCE = 0.0025
Folds = NDArray[np.intp] | None
"""Where the photos are the training photos themselves, the fold of each. A photo is not compared with its own fold."""


@dataclass(frozen=True)
class UnknownCheck:
    """The ONNX graph holds the same arithmetic as `flags`."""

    known: list[NDArray[np.float16]]
    """Features of training photos, at unit length, for each depth of the network that is compared."""
    weights: list[float]
    """Of each depth in the similarity: the less it varies among known photos, the more a drop there says."""
    min_similarity: float
    min_confidence: float

    @classmethod
    def fit(
        cls, confidence: Floats | None, features: Sequence[Floats], training: Sequence[Floats], folds: Folds = None
    ) -> UnknownCheck:
        """From validation photos' features and top probabilities (None if those say nothing), and training features."""
        known = _bank(training)
        # With few photos, the lowest confidence seen is no bound; below even odds is.
        min_confidence = 0.0 if confidence is None else min(0.5, _lower_bound(confidence, _REJECT_BY_CONFIDENCE))
        similarities = _similarities(features, known, folds)
        weights = 1 / (np.median(similarities, axis=0) - np.quantile(similarities, 0.1, axis=0) + 0.002)
        weights /= weights.sum()
        return cls(known, weights.tolist(), _lower_bound(similarities @ weights, _REJECT_BY_SIMILARITY), min_confidence)

    def carried_over(self, training: Sequence[Floats]) -> UnknownCheck:
        """The same thresholds, for a model that sees the training photos otherwise."""
        return replace(self, known=_bank(training))

    def flags(self, probabilities: Floats, features: Sequence[Floats], folds: Folds = None) -> Flags:
        """For each photo, whether it is unknown."""
        unlike = _similarities(features, self.known, folds) @ np.array(self.weights) < self.min_similarity
        result: Flags = unlike | (probabilities.max(axis=1) < self.min_confidence)
        return result


def _bank(training: Sequence[Floats]) -> list[NDArray[np.float16]]:
    return [unit_rows(depth).astype(np.float16) for depth in training]


def _similarities(features: Sequence[Floats], known: Sequence[NDArray[np.float16]], folds: Folds) -> Floats:
    """For each photo and depth, the cosine to the nearest training photo."""
    return np.stack([_similarity(depth, bank, folds) for depth, bank in zip(features, known, strict=True)], axis=1)


def _similarity(features: Floats, known: NDArray[np.float16], folds: Folds) -> Floats:
    bank, nearest = known.astype(np.float32).T, []
    for start in range(0, len(features), 1024):
        cosines = unit_rows(features[start : start + 1024]) @ bank
        if folds is not None:
            cosines[folds[start : start + 1024, None] == folds] = -1
        nearest.append(cosines.max(axis=1))
    return np.concatenate(nearest)


def _lower_bound(scores: Floats, share: float) -> float:
    """A value that about `share` of new scores fall below."""
    ordered, rank = np.sort(scores), share * (len(scores) + 1)
    if rank >= 1:
        return float(ordered[int(rank) - 1]) - 1e-4
    # Too few scores to see that far out: extend an exponential tail below the lowest.
    spread = float(np.median(ordered) - ordered[0]) / math.log(max(len(scores), 4) / 2)
    return float(ordered[0]) + max(spread, 0.1 / len(scores)) * math.log(rank) - 1e-4
