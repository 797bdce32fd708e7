"""The report on a set of labelled photos, as metrics.json and `flowers evaluate` give it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from .calibration import Floats, calibration_error, reliability
from .confusion import Confusion

_MISTAKES = 12


class ClassRow(BaseModel):
    name: str
    images: int
    precision: float | None
    recall: float | None
    f1: float | None


class Mistake(BaseModel):
    path: str
    true: str
    predicted: str
    confidence: float


class Pair(BaseModel):
    true: str
    predicted: str
    count: int
    example: str
    """The photo most confidently mistaken in this way."""


class Scores(BaseModel):
    images: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    mean_class_accuracy: float
    calibration_error: float
    unknown_rate: float
    not_evaluated: list[str]
    per_class: list[ClassRow]
    confused_pairs: list[Pair]
    mistakes: list[Mistake]
    reliability: list[tuple[float, float, int]]

    def __str__(self) -> str:
        low, high = self.accuracy_interval
        return (
            f"accuracy {self.accuracy:.1%} on {self.images:,} photos (95% interval {low:.1%} to {high:.1%}), "
            f"mean per class {self.mean_class_accuracy:.1%}, calibration error {self.calibration_error:.3f}, "
            f"{self.unknown_rate:.1%} marked unknown"
        )


def score(confusion: Confusion, confidence: Floats, unknown: NDArray[np.bool_], paths: Sequence[str]) -> Scores:
    correct = confusion.true == confusion.predicted
    bins, classes, names = reliability(confidence, correct), confusion.per_class(), confusion.classes
    mistakes = [
        Mistake(
            path=paths[i],
            true=names[confusion.true[i]],
            predicted=names[confusion.predicted[i]],
            confidence=float(confidence[i]),
        )
        for i in np.argsort(-confidence, kind="stable")
        if not correct[i]
    ]
    examples = {(mistake.true, mistake.predicted): mistake.path for mistake in reversed(mistakes)}
    return Scores(
        images=len(correct),
        accuracy=confusion.accuracy,
        accuracy_interval=confusion.accuracy_interval(),
        mean_class_accuracy=confusion.mean_class_accuracy,
        calibration_error=calibration_error(bins),
        unknown_rate=float(unknown.mean()),
        not_evaluated=[row.name for row in classes if not row.images],
        per_class=[ClassRow(**row._asdict()) for row in classes],
        confused_pairs=[
            Pair(true=true, predicted=predicted, count=count, example=examples[true, predicted])
            for true, predicted, count in confusion.most_confused()
        ],
        mistakes=mistakes[:_MISTAKES],
        reliability=list(bins),
    )
