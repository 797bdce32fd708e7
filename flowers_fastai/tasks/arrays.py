"""Array types and arithmetic that answering needs, without the import time of SciPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


def softmax(logits: Floats) -> Floats:
    """Of each row."""
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    result: Floats = powers / powers.sum(axis=1, keepdims=True)
    return result


def sigmoid(logits: Floats) -> Floats:
    """In a form that cannot overflow."""
    result: Floats = (1 + np.tanh(logits / 2)) / 2
    return result


def unit_rows(features: Floats) -> Floats:
    """Each row scaled to a length of 1."""
    result: Floats = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    return result
