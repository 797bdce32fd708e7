"""Each class applies to a photo or does not, whatever the others do."""

from collections.abc import Sequence

import numpy as np

from .arrays import Flags, Floats, sigmoid
from .confusion import mean_recall
from .measures import Measures, Metric
from .task import Targets, Task

# How far a class's own scale and bias may be expected to stray from those that all classes share.
_SPREAD = 1.0


class SeveralLabels(Task):
    activation, multi_label = "Sigmoid", True

    @property
    def metric(self) -> Metric:
        return "mean_average_precision"

    @property
    def outcomes(self) -> int:
        return 2

    def activate(self, logits: Floats) -> Floats:
        return sigmoid(logits)

    def losses(self, logits: Floats, targets: Targets) -> Floats:
        losses: Floats = (np.logaddexp(0, logits) - targets * logits).sum(axis=1)
        return losses

    def fit_scaling(self, logits: Floats, targets: Targets, smoothing: float) -> tuple[Floats, Floats]:
        """Platt scaling for each class. A class with few photos stays near the scaling that all share."""
        from scipy.optimize import minimize

        soft, count = np.where(targets, 1 - smoothing, smoothing), len(self.classes)
        spread = max(float(logits.std()), 1e-6)
        precision = np.r_[0.01, [_SPREAD**-2] * count]

        def scaling(values: Floats) -> tuple[Floats, Floats]:
            log_scale, bias = (row[0] + row[1:] for row in values.reshape(2, -1))
            return np.exp(log_scale) / spread, bias

        def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
            scale, bias = scaling(values)
            scaled, rows = logits * scale + bias, values.reshape(2, -1)
            error = sigmoid(scaled) - soft
            by_class = np.stack([scale * (error * logits).sum(axis=0), error.sum(axis=0)])
            loss = (np.logaddexp(0, scaled) - soft * scaled).sum() + (precision * rows**2).sum() / 2
            return loss, (np.c_[by_class.sum(axis=1), by_class] + precision * rows).ravel()

        bounds = [(-5, 5)] * (count + 1) + [(None, None)] * (count + 1)
        return scaling(minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x)

    def fit_thresholds(self, probabilities: Floats, targets: Targets) -> list[float]:
        """For the best F1 of each class. With true probabilities that threshold is half the F1 that it reaches.

        This is steadier on few photos than the cut between two of them that happens to score best.
        """
        hits = np.take_along_axis(targets, np.argsort(-probabilities, axis=0), axis=0).cumsum(axis=0)
        best_f1 = (2 * hits / (np.arange(1, len(hits) + 1)[:, None] + targets.sum(axis=0))).max(axis=0)
        return list(map(float, np.where(targets.any(axis=0), best_f1 / 2, 0.5)))

    def decide(self, probabilities: Floats, thresholds: Sequence[float] = (0.5,)) -> Targets:
        return probabilities >= np.array(thresholds, probabilities.dtype)

    def rank(self, probabilities: Floats, thresholds: Sequence[float], top: int | None) -> list[int]:
        order = np.argsort(-probabilities, kind="stable")
        return list(order[self.decide(probabilities, thresholds)[order]][:top])

    def most_listed(self, top: int | None) -> int:
        return min(top or len(self.classes), len(self.classes))

    def confidence(self, probabilities: Floats) -> None:
        """A photo to which no label applies is not unknown for that."""

    def claims(self, probabilities: Floats, answers: Targets, targets: Targets) -> tuple[Floats, Flags]:
        return np.where(answers, probabilities, 1 - probabilities), answers == targets

    def measure(self, probabilities: Floats, answers: Targets, targets: Targets) -> Measures:
        from sklearn.metrics import average_precision_score

        scores = np.nan_to_num(probabilities)  # A diverged model ranks nothing.
        precisions = [average_precision_score(targets[:, k], scores[:, k]) for k in np.flatnonzero(targets.any(axis=0))]
        exact = float((answers == targets).all(axis=1).mean())
        return Measures(exact, mean_recall(answers, targets), float(np.mean(precisions or 0.0)))

    def log_odds(self, probabilities: Floats, number: int) -> Floats:
        odds: Floats = probabilities[:, number] / np.maximum(1 - probabilities[:, number], 1e-12)
        return np.log(odds)
