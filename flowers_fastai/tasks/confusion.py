"""Accuracy, per-class scores and confused pairs, from true and predicted class numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class ClassScore(NamedTuple):
    """Scores are None where there is nothing to divide by: no photo of the class, or no answer with it."""

    name: str
    images: int
    precision: float | None
    recall: float | None
    f1: float | None


class ConfusedPair(NamedTuple):
    true: str
    predicted: str
    photos: int


@dataclass(frozen=True)
class Confusion:
    classes: Sequence[str]
    true: NDArray[np.int64]
    predicted: NDArray[np.int64]

    @classmethod
    def of(cls, classes: Sequence[object], true: ArrayLike, predicted: ArrayLike) -> "Confusion":
        return cls([str(name) for name in classes], np.asarray(true, np.int64), np.asarray(predicted, np.int64))

    def _count(self, numbers: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.bincount(numbers, minlength=len(self.classes))

    @property
    def matrix(self) -> NDArray[np.intp]:
        """Rows are true classes, columns predicted ones."""
        size = len(self.classes)
        return np.bincount(self.true * size + self.predicted, minlength=size * size).reshape(size, size)

    @property
    def accuracy(self) -> float:
        return float((self.true == self.predicted).mean())

    @property
    def mean_class_accuracy(self) -> float:
        """Over the classes that have photos."""
        recalls = [score.recall for score in self.per_class() if score.recall is not None]
        return math.fsum(recalls) / len(recalls)

    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest at 100% and with few photos."""
        n, p, z = len(self.true), self.accuracy, 1.959964
        centre, spread = p + z * z / (2 * n), z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        return max(0.0, (centre - spread) / (1 + z * z / n)), min(1.0, (centre + spread) / (1 + z * z / n))

    def per_class(self) -> list[ClassScore]:
        counts = (
            self._count(numbers).tolist()
            for numbers in (self.true[self.true == self.predicted], self.true, self.predicted)
        )
        return [
            ClassScore(
                name,
                images,
                right / answers if answers else None,
                right / images if images else None,
                2 * right / (images + answers) if images else None,
            )
            for name, right, images, answers in zip(self.classes, *counts, strict=True)
        ]

    def most_confused(self, top: int = 10) -> list[ConfusedPair]:
        wrong = np.stack([self.true, self.predicted], axis=1)[self.true != self.predicted]
        pairs, counts = np.unique(wrong, axis=0, return_counts=True)
        return [
            ConfusedPair(self.classes[pairs[i, 0]], self.classes[pairs[i, 1]], int(counts[i]))
            for i in np.argsort(-counts, kind="stable")[:top]
        ]
