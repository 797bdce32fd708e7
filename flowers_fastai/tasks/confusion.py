"""Per-class scores and confused pairs, from answers and targets with a column for each class."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Flags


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
    """How the answers for some photos compare with their labels."""

    classes: Sequence[str]
    answers: Flags
    targets: Flags

    @property
    def accuracy(self) -> float:
        """The share of photos whose answer is wholly right."""
        return float(self.right.mean())

    @property
    def mean_class_accuracy(self) -> float:
        return mean_recall(self.answers, self.targets)

    @property
    def right(self) -> Flags:
        result: Flags = (self.answers == self.targets).all(axis=1)
        return result

    @property
    def matrix(self) -> NDArray[np.intp]:
        """Rows are true classes, columns predicted ones. Off the diagonal: the row's was missed, the column's given."""
        matrix = np.diag((self.answers & self.targets).sum(axis=0))
        for photo in np.flatnonzero(~self.right).tolist():
            for pair in self.mixed_up(photo):
                matrix[pair] += 1
        return matrix

    def mixed_up(self, photo: int) -> list[tuple[int, int]]:
        """Each class that was missed on a photo, paired with each that was wrongly given."""
        answer, target = self.answers[photo], self.targets[photo]
        return list(product(np.flatnonzero(target & ~answer).tolist(), np.flatnonzero(answer & ~target).tolist()))

    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest at 100% and with few photos."""
        from scipy.stats import binomtest

        low, high = binomtest(int(self.right.sum()), len(self.targets)).proportion_ci(method="wilson")
        return float(low), float(high)

    def per_class(self) -> list[ClassScore]:
        from scipy.sparse import csr_array
        from sklearn.metrics import precision_recall_fscore_support

        columns = precision_recall_fscore_support(
            csr_array(self.targets), csr_array(self.answers), average=None, zero_division=np.nan
        )
        return [
            ClassScore(
                name, images, None if math.isnan(precision) else precision, *((recall, f1) if images else (None, None))
            )
            for name, precision, recall, f1, images in zip(self.classes, *(c.tolist() for c in columns), strict=True)
        ]

    def most_confused(self, top: int = 10) -> list[ConfusedPair]:
        counts = Counter(
            sorted(pair for photo in np.flatnonzero(~self.right).tolist() for pair in self.mixed_up(photo))
        )
        return [ConfusedPair(self.classes[a], self.classes[b], count) for (a, b), count in counts.most_common(top)]


def mean_recall(answers: Flags, targets: Flags) -> float:
    """Over the classes that have photos."""
    found, photos = (answers & targets).sum(axis=0), targets.sum(axis=0)
    return math.fsum(found[photos > 0] / photos[photos > 0]) / max(1, int(np.count_nonzero(photos)))
