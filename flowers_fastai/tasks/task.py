"""What a label is. Nothing else needs to ask whether a photo has one or several."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from .arrays import Flags, Floats
from .measures import Measures, Metric

Targets = Flags
"""A row for each photo and a column for each class: whether it applies. Answers have the same form."""


def are_uneven(counts: Sequence[int]) -> bool:
    """Whether one class has over half as many photos again as another."""
    return max(counts, default=0) > 1.5 * min(counts, default=0)


@dataclass(frozen=True)
class Task(ABC):
    """Owns the targets, the metric that chooses, the fitting of probabilities, and turning them into answers."""

    classes: Sequence[str]
    balance: bool = False
    """Every class counts alike, and not every photo."""
    counts: Sequence[int] = ()
    """The training photos of each class. Only training and calibration need them."""

    activation: ClassVar[Literal["Softmax", "Sigmoid"]]
    """The ONNX operator that makes probabilities of logits."""
    multi_label: ClassVar[bool]

    @property
    @abstractmethod
    def metric(self) -> Metric:
        """What epochs, trials and stages are chosen by."""

    @property
    @abstractmethod
    def outcomes(self) -> int:
        """Among how many outcomes each probability is one."""

    @abstractmethod
    def activate(self, logits: Floats) -> Floats: ...

    @abstractmethod
    def losses(self, logits: Floats, targets: Targets) -> Floats:
        """Each photo's cross-entropy. Its gradient is `activate(logits) - targets`."""

    @abstractmethod
    def fit_scaling(self, logits: Floats, targets: Targets, smoothing: float) -> tuple[Floats, Floats]:
        """The scale and the bias of the logits that make the probabilities true on these photos."""

    @abstractmethod
    def fit_thresholds(self, probabilities: Floats, targets: Targets) -> list[float]: ...

    @abstractmethod
    def decide(self, probabilities: Floats, thresholds: Sequence[float] = (0.5,)) -> Targets:
        """The classes that are given as each photo's answer."""

    @abstractmethod
    def rank(self, probabilities: Floats, thresholds: Sequence[float], top: int | None) -> list[int]:
        """The classes to list for one photo, best first."""

    @abstractmethod
    def most_listed(self, top: int | None) -> int:
        """The longest that `rank` can be."""

    @abstractmethod
    def confidence(self, probabilities: Floats) -> Floats | None:
        """For each photo, a number that is low when it is none of the classes; None if the task has none."""

    @abstractmethod
    def claims(self, probabilities: Floats, answers: Targets, targets: Targets) -> tuple[Floats, Flags]:
        """For each decision, a row for each photo: its stated probability, and whether it was right."""

    @abstractmethod
    def measure(self, probabilities: Floats, answers: Targets, targets: Targets) -> Measures: ...

    @abstractmethod
    def log_odds(self, probabilities: Floats, number: int) -> Floats:
        """Of one class, for each photo."""

    def probabilities(self, logits: Floats, smoothing: float = 0.0) -> Floats:
        return (1 - smoothing) * self.activate(logits) + smoothing / self.outcomes

    def score_of(self, probabilities: Floats, targets: Targets, thresholds: Sequence[float] = (0.5,)) -> float:
        """The task's metric."""
        return float(getattr(self.measure(probabilities, self.decide(probabilities, thresholds), targets), self.metric))

    def targets(self, labels: Iterable[Iterable[str]]) -> Targets:
        """From each photo's labels."""
        rows, numbers = list(labels), {name: number for number, name in enumerate(self.classes)}
        targets = np.zeros((len(rows), len(self.classes)), np.bool_)
        for row, names in zip(targets, rows, strict=True):
            row[[numbers[name] for name in names]] = True
        return targets

    def names(self, row: Targets) -> tuple[str, ...]:
        """One photo's labels."""
        return tuple(self.classes[number] for number in np.flatnonzero(row).tolist())
