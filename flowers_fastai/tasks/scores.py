"""The report on a set of labelled photos, as metrics.json and `flowers evaluate` give it."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer

from ..support.wording import counted
from .arrays import Flags, Floats
from .confusion import Confusion
from .reliability import answer_confidence, calibration_error, reliability
from .task import Targets, Task

_MISTAKES = 12
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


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


class Cut(BaseModel):
    """What `--min-confidence` keeps: the photos that are not unknown, and whose answer is at least that sure."""

    threshold: float
    kept: int
    accuracy: float | None
    """Of those that are kept."""


class Answer(NamedTuple):
    path: str
    label: str
    answer: str
    confidence: float
    right: bool
    unknown: bool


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
    f1: float | None = None
    """The mean over the classes that have photos."""
    mean_average_precision: float | None = None
    folds: int | None = None
    """If cross-validated: each answer is of a model that was fitted, chosen and calibrated without the photo."""
    cuts: list[Cut] = []
    answers: list[Answer] = Field(default=[], exclude=True, repr=False)
    """For each photo. They are not stored, since they would swell metrics.json."""

    @model_serializer(mode="wrap")
    def _with_cross_validated_answers(self, serialise: SerializerFunctionWrapHandler) -> Any:
        """These few are stored after all: the models that gave them are gone, so a resumed run could not ask again."""
        return serialise(self) | ({"answers": self.answers} if self.folds else {})

    @property
    def headline(self) -> str:
        """The main figure, by name."""
        photos = counted(self.images, "photo") + (f", cross-validated in {self.folds} folds" if self.folds else "")
        if self.mean_average_precision is None:
            return f"accuracy {self.accuracy:.1%} on {photos}"
        return f"mean average precision {self.mean_average_precision:.1%} on {photos}"

    def __str__(self) -> str:
        interval = "(95% interval {:.1%} to {:.1%})".format(*self.accuracy_interval)
        more = f" {interval}, mean per class {self.mean_class_accuracy:.1%}"
        if self.mean_average_precision is not None:
            more = f", mean F1 {self.f1:.1%}, every label right on {self.accuracy:.1%} {interval}"
        return (
            f"{self.headline}{more}, calibration error {self.calibration_error:.3f}, "
            f"{self.unknown_rate:.1%} marked unknown"
        )


def score(
    task: Task,
    probabilities: Floats,
    answers: Targets,
    unknown: Flags,
    targets: Targets,
    paths: Sequence[str],
) -> Scores:
    """The report on a model's outputs for the photos at `paths`."""
    confusion, (stated, came_true) = (
        Confusion(task.classes, answers, targets),
        task.claims(probabilities, answers, targets),
    )
    bins, classes = reliability(stated.ravel(), came_true.ravel()), confusion.per_class()
    boldest_error = np.where(came_true, 0, stated).max(axis=1)
    wrong: list[int] = sorted(np.flatnonzero(~confusion.right).tolist(), key=lambda i: -boldest_error[i])
    examples = {(task.classes[a], task.classes[b]): paths[i] for i in wrong[::-1] for a, b in confusion.mixed_up(i)}
    confidence, right = answer_confidence(task, probabilities, answers), confusion.right
    labels, given = (["; ".join(task.names(row)) for row in rows] for rows in (targets, answers))
    return Scores(
        images=len(targets),
        **task.measure(probabilities, answers, targets)._asdict(),
        f1=fmean([row.f1 for row in classes if row.f1 is not None] or [0.0]),
        accuracy_interval=confusion.accuracy_interval(),
        calibration_error=calibration_error(bins),
        unknown_rate=float(unknown.mean()),
        not_evaluated=[row.name for row in classes if not row.images],
        per_class=[ClassRow(**row._asdict()) for row in classes],
        confused_pairs=[
            Pair(true=true, predicted=predicted, count=count, example=examples[true, predicted])
            for true, predicted, count in confusion.most_confused()
        ],
        mistakes=[
            Mistake(
                path=paths[i],
                true=labels[i] or "no label",
                predicted=given[i] or "no label",
                confidence=float(boldest_error[i]),
            )
            for i in wrong[:_MISTAKES]
        ],
        reliability=list(bins),
        cuts=[_cut(threshold, right[~unknown & (confidence.astype(float) >= threshold)]) for threshold in _THRESHOLDS],
        answers=list(
            map(Answer, paths, labels, given, confidence.tolist(), right.tolist(), unknown.tolist(), strict=True)
        ),
    )


def _cut(threshold: float, right: Flags) -> Cut:
    return Cut(threshold=threshold, kept=len(right), accuracy=float(right.mean()) if len(right) else None)
