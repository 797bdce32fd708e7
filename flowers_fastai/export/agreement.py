"""Whether a quantised model answers as its original does. This needs no labels, so any photo can be asked."""

import math
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from ..datasets.photo_set import Photo
from ..inference.classifier import Classifier
from ..support.errors import PhotoError
from ..tasks.arrays import Flags, Floats

_ROUND, _ENOUGH = 128, 512
_STANDARD_ERRORS = 2
_LIMITS = {"expected accuracy": 0.005, "stated confidence": 0.02, "the share marked unknown": 0.02}


class Agreement(NamedTuple):
    photos: int
    same: float
    """The share of decisions that did not change."""
    fault: str | None
    """What changed by more than its limit."""


class Original:
    """Its answers are computed once, and only as far as they are needed."""

    def __init__(self, classifier: Classifier, photos: Sequence[Photo]) -> None:
        # Training photos are the easiest to agree on, so they come last.
        order = np.random.default_rng(0).permutation(len(photos))
        ordered = sorted((photos[i] for i in order.tolist()), key=lambda photo: photo.split == "train")
        self._classifier, self._rounds = classifier, list(batched(ordered, _ROUND))
        self._answers: list[tuple[Floats, Flags]] = []

    def compare(self, other: Classifier) -> Agreement:
        """On all the photos, unless hundreds of them have already left no doubt."""
        changes, limits = np.empty((0, 1 + len(_LIMITS))), np.array(list(_LIMITS.values()))
        for more in self._changes(other):
            changes = np.concatenate([changes, more])
            shift = np.abs(changes[:, 1:].mean(axis=0))
            margin = _STANDARD_ERRORS * changes[:, 1:].std(axis=0) / math.sqrt(len(changes))
            if (shift - margin > limits).any() or (len(changes) >= _ENOUGH and (shift + margin < limits).all()):
                break
        # One photo of a few can always tip over. It counts once it is more than chance.
        faults = [
            f"{what} changes by {100 * by:.1f} points"
            for what, by, limit, doubt in zip(_LIMITS, shift, limits, margin, strict=True)
            if by > max(limit, doubt)
        ]
        return Agreement(len(changes), float(changes[:, 0].mean()), faults[0] if faults else None)

    def _changes(self, other: Classifier) -> Iterator[Floats]:
        """For each photo, the share of its decisions that stayed, and then what `_LIMITS` names."""
        task, thresholds = other.task, other.thresholds
        for number, photos in enumerate(self._rounds):
            if number == len(self._answers):
                self._answers.append(_answers(self._classifier, photos))
            (before, was_unknown), (after, is_unknown) = self._answers[number], _answers(other, photos)
            old, new = task.decide(before, thresholds), task.decide(after, thresholds)
            stated, _ = task.claims(before, old, old)
            # The original is calibrated, so its probability of the new answer is how often that is right.
            likely, stayed = task.claims(before, new, old)
            changes = stayed, np.abs(stated - likely), task.claims(after, new, new)[0] - likely
            yield np.c_[*(change.mean(axis=1) for change in changes), is_unknown.astype(float) - was_unknown]


def _answers(classifier: Classifier, photos: Sequence[Photo]) -> tuple[Floats, Flags]:
    rows = []
    for photo, result in classifier.stream_scores(photos):
        if isinstance(result, PhotoError):
            raise result.about(photo.path)
        rows.append(result)
    return np.stack([row.probabilities for row in rows]), np.array([row.unknown for row in rows])
