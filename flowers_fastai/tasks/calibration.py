"""Turns a network's outputs into honest probabilities and a verdict on unknown photos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

# The share of known photos that each signal may reject. Together they leave room under 5% for sampling error.
_REJECT_BY_SIMILARITY = 0.025
_REJECT_BY_CONFIDENCE = 0.0025


@dataclass(frozen=True)
class Calibration:
    """What validation says about a model. The ONNX graph holds the same arithmetic as `apply`."""

    temperature: float
    doubt: float
    """The share of probability that is spread evenly: n photos cannot vouch for more than about 1 - 1/n."""
    known: list[NDArray[np.float16]]
    """Features of training photos, at unit length, for each depth of the network that is compared."""
    weights: list[float]
    """Of each depth in the similarity: the less it varies among known photos, the more a drop there says."""
    min_similarity: float
    min_confidence: float

    @classmethod
    def fit(
        cls, logits: Floats, labels: NDArray[np.int64], features: Sequence[Floats], training: Sequence[Floats]
    ) -> "Calibration":
        """From validation photos' logits, labels and features, and training photos' features."""
        doubt = 1 / (len(labels) + 2)
        temperature = _fit_temperature(logits.astype(np.float64), labels, doubt)
        known = _bank(training)
        confidence = _probabilities(logits, temperature, doubt).max(axis=1)
        # With few photos, the lowest confidence seen is no bound; below even odds is.
        min_confidence = min(0.5, _lower_bound(confidence, _REJECT_BY_CONFIDENCE))
        similarities = _similarities(features, known)
        weights = 1 / (np.median(similarities, axis=0) - np.quantile(similarities, 0.1, axis=0) + 0.002)
        weights /= weights.sum()
        min_similarity = _lower_bound(similarities @ weights, _REJECT_BY_SIMILARITY)
        return cls(temperature, doubt, known, weights.tolist(), min_similarity, min_confidence)

    def carried_over(self, training: Sequence[Floats]) -> "Calibration":
        """The same temperature and thresholds, for a model that sees the training photos otherwise."""
        return replace(self, known=_bank(training))

    def probabilities(self, logits: Floats) -> Floats:
        return _probabilities(logits, self.temperature, self.doubt)

    def apply(self, logits: Floats, features: Sequence[Floats]) -> tuple[Floats, NDArray[np.bool_]]:
        probabilities = self.probabilities(logits)
        unlike = _similarities(features, self.known) @ np.array(self.weights) < self.min_similarity
        return probabilities, unlike | (probabilities.max(axis=1) < self.min_confidence)


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    result: Floats = powers / powers.sum(axis=1, keepdims=True)
    return result


def unit_rows(features: Floats) -> Floats:
    result: Floats = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    return result


def _bank(training: Sequence[Floats]) -> list[NDArray[np.float16]]:
    return [unit_rows(depth).astype(np.float16) for depth in training]


def _probabilities(logits: Floats, temperature: float, doubt: float) -> Floats:
    classes: int = logits.shape[1]
    return (1 - doubt) * softmax(logits / temperature) + doubt / classes


def _similarities(features: Sequence[Floats], known: Sequence[NDArray[np.float16]]) -> Floats:
    """For each photo and depth, the cosine to the nearest training photo."""
    return np.stack([_similarity(depth, bank) for depth, bank in zip(features, known, strict=True)], axis=1)


def _similarity(features: Floats, known: NDArray[np.float16]) -> Floats:
    bank = known.astype(np.float32).T
    chunks = [(unit_rows(features[i : i + 1024]) @ bank).max(axis=1) for i in range(0, len(features), 1024)]
    return np.concatenate(chunks)


def _fit_temperature(logits: NDArray[np.float64], labels: NDArray[np.int64], doubt: float) -> float:
    """Maximum likelihood with Platt's softened targets, which keep a faultless validation set from giving 0."""
    right = logits[np.arange(len(labels)), labels]
    target = ((1 - doubt) * right + doubt * (logits.sum(axis=1) - right) / (logits.shape[1] - 1)).mean()
    low, high = 0.01, 100.0
    for _ in range(20):  # The expected logit falls as the temperature rises, and meets the target at the optimum.
        middle = math.sqrt(low * high)
        expected = (softmax(logits / middle) * logits).sum(axis=1).mean()
        low, high = (middle, high) if expected > target else (low, middle)
    return math.sqrt(low * high)


def _lower_bound(scores: Floats, share: float) -> float:
    """A value that about `share` of new scores fall below."""
    ordered, rank = np.sort(scores), share * (len(scores) + 1)
    if rank >= 1:
        return float(ordered[int(rank) - 1]) - 1e-4
    # Too few scores to see that far out: extend an exponential tail below the lowest.
    spread = float(np.median(ordered) - ordered[0]) / math.log(max(len(scores), 4) / 2)
    return float(ordered[0]) + max(spread, 0.1 / len(scores)) * math.log(rank) - 1e-4


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    images: int


def reliability(confidence: Floats, correct: NDArray[np.bool_], bins: int = 15) -> list[Bin]:
    """Stated confidence against accuracy, in the bins of equal width that hold any answer."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    members = (places == place for place in np.unique(places))
    return [Bin(float(confidence[m].mean()), float(correct[m].mean()), int(m.sum())) for m in members]


def calibration_error(bins: list[Bin]) -> float:
    return sum(b.images * abs(b.confidence - b.accuracy) for b in bins) / sum(b.images for b in bins)
