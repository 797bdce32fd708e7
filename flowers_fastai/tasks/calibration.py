"""What validation says about a model: how to turn its outputs into true probabilities, answers and verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .arrays import Flags, Floats
from .task import Targets, Task
from .unknown import Folds, UnknownCheck


@dataclass(frozen=True)
class Calibration:
    """`scale`, `bias` and `thresholds` have a value for each class, or one for all.

    The ONNX graph holds the same arithmetic as `apply`.
    """

    scale: list[float]
    bias: list[float]
    smoothing: float
    """The share of probability that is spread evenly: n photos cannot vouch for more than about 1 - 1/n."""
    thresholds: list[float]
    """What `Task.decide` compares the probabilities with."""
    unknown: UnknownCheck

    @classmethod
    def fit(
        cls,
        task: Task,
        logits: Floats,
        targets: Targets,
        features: Sequence[Floats],
        training: Sequence[Floats],
        folds: Folds = None,
    ) -> Calibration:
        """From validation photos' logits, targets and features, and training photos' features."""
        smoothing = 1 / (len(targets) + 2)
        scale, bias = task.fit_scaling(logits.astype(np.float64), targets, smoothing)
        probabilities = task.probabilities(logits * scale + bias, smoothing)
        unknown = UnknownCheck.fit(task.confidence(probabilities), features, training, folds)
        return cls(scale.tolist(), bias.tolist(), smoothing, task.fit_thresholds(probabilities, targets), unknown)

    def probabilities(self, task: Task, logits: Floats) -> Floats:
        scale, bias = np.array(self.scale, np.float32), np.array(self.bias, np.float32)
        return task.probabilities(logits * scale + bias, self.smoothing)

    def apply(self, task: Task, logits: Floats, features: Sequence[Floats]) -> tuple[Floats, Flags]:
        """The probabilities, and which photos are unknown."""
        probabilities = self.probabilities(task, logits)
        return probabilities, self.unknown.flags(probabilities, features)

    def to_stored(self) -> dict[str, Any]:
        """Flat, and JSON but for the arrays under "known"."""
        stored = asdict(self)
        return {**stored.pop("unknown"), **stored}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Calibration:
        unknown = UnknownCheck(*(stored[key] for key in ("known", "weights", "min_similarity", "min_confidence")))
        if "temperature" in stored:  # Format 1.
            return cls([1 / stored["temperature"]], [0.0], stored["doubt"], [1.0], unknown)
        return cls(stored["scale"], stored["bias"], stored["smoothing"], stored["thresholds"], unknown)

    def __getstate__(self) -> dict[str, Any]:
        return self.to_stored()

    def __setstate__(self, stored: Mapping[str, Any]) -> None:
        vars(self).update(vars(self.from_stored(stored)))
