"""Whether stated probabilities come true."""

from typing import NamedTuple

import numpy as np

from .arrays import Flags, Floats
from .task import Targets, Task


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    images: int


def answer_confidence(task: Task, probabilities: Floats, answers: Targets) -> Floats:
    """For each photo, its answer's probability; with several labels, that of its least sure yes or no."""
    confidence: Floats = task.claims(probabilities, answers, answers)[0].min(axis=1)
    return confidence


def reliability(confidence: Floats, correct: Flags, bins: int = 15) -> list[Bin]:
    """Stated confidence against accuracy, in the bins of equal width that hold any answer."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    members = (places == place for place in np.unique(places))
    return [Bin(float(confidence[m].mean()), float(correct[m].mean()), int(m.sum())) for m in members]


def calibration_error(bins: list[Bin]) -> float:
    """The mean gap between confidence and accuracy."""
    return sum(b.images * abs(b.confidence - b.accuracy) for b in bins) / sum(b.images for b in bins)
