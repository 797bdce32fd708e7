"""Each photo shows exactly one class."""

from collections.abc import Sequence

import numpy as np

from .arrays import Flags, Floats, softmax
from .confusion import mean_recall
from .measures import Measures, Metric
from .task import Targets, Task, are_uneven

_TOP = 3
# How far a class's own bias, and the correction for uneven classes, may be expected to stray from theory.
_BIAS_SPREAD, _CORRECTION_SPREAD = 0.3, 1.0


class OneLabel(Task):
    activation, multi_label = "Softmax", False

    @property
    def metric(self) -> Metric:
        return "mean_class_accuracy" if self.balance else "accuracy"

    @property
    def outcomes(self) -> int:
        return len(self.classes)

    def activate(self, logits: Floats) -> Floats:
        return softmax(logits)

    def losses(self, logits: Floats, targets: Targets) -> Floats:
        shifted = logits - logits.max(axis=1, keepdims=True)
        losses: Floats = np.log(np.exp(shifted).sum(axis=1)) - shifted[targets]
        return losses

    def fit_scaling(self, logits: Floats, targets: Targets, smoothing: float) -> tuple[Floats, Floats]:
        """One temperature. On uneven classes, also a bias that makes each as likely as it is in validation.

        Few photos cannot fix a bias each, so the biases stay near a multiple of the log of the training counts.
        That multiple undoes a balanced loss, and follows validation where its mix is not the training photos'.
        """
        from scipy.optimize import minimize

        # Platt's softened targets keep a faultless validation set from giving an infinite scale.
        soft = np.where(targets, 1 - smoothing, smoothing / (self.outcomes - 1))
        log_counts = np.log(np.maximum(self.counts, 1)) if len(self.counts) else np.zeros(self.outcomes)
        log_counts -= log_counts.mean()
        spread = max(float((logits - logits.mean(axis=1, keepdims=True)).std()), 1e-6)

        def scaling(values: Floats) -> tuple[Floats, Floats]:
            return np.exp(values[:1]) / spread, (self.balance + values[1]) * log_counts + values[2:]

        def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
            scale, bias = scaling(values)
            probabilities = softmax(logits * scale + bias)
            error, precision = probabilities - soft, np.r_[0, _CORRECTION_SPREAD**-2, [_BIAS_SPREAD**-2] * len(bias)]
            loss = -(soft * np.log(probabilities + 1e-300)).sum() + (precision * values**2).sum() / 2
            gradient = np.r_[scale * (error * logits).sum(), error.sum(axis=0) @ log_counts, error.sum(axis=0)]
            return loss, gradient + precision * values

        free = (None, None) if self._is_uneven(targets) else (0, 0)
        bounds = [(np.log(0.01 * min(spread, 1)), np.log(100 * spread)), *[free] * (1 + self.outcomes)]
        return scaling(minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x)

    def _is_uneven(self, targets: Targets) -> bool:
        """In training, or in validation by more than chance. Otherwise a bias would only fit noise."""
        from scipy.stats import chisquare

        return are_uneven(self.counts) or bool(chisquare(targets.sum(axis=0)).pvalue < 0.001)

    def fit_thresholds(self, probabilities: Floats, targets: Targets) -> list[float]:
        """Where every class counts alike, each is measured against its share of the photos."""
        return list(map(float, probabilities.mean(axis=0))) if self.balance else [1.0]

    def decide(self, probabilities: Floats, thresholds: Sequence[float] = (0.5,)) -> Targets:
        answers: Targets = (probabilities / thresholds).argmax(axis=1)[:, None] == np.arange(self.outcomes)
        return answers

    def rank(self, probabilities: Floats, thresholds: Sequence[float], top: int | None) -> list[int]:
        return list(np.argsort(-probabilities / thresholds, kind="stable")[: self.most_listed(top)])

    def most_listed(self, top: int | None) -> int:
        return min(top or _TOP, len(self.classes))

    def confidence(self, probabilities: Floats) -> Floats:
        top: Floats = probabilities.max(axis=1)
        return top

    def claims(self, probabilities: Floats, answers: Targets, targets: Targets) -> tuple[Floats, Flags]:
        return probabilities[answers][:, None], targets[answers][:, None]

    def measure(self, probabilities: Floats, answers: Targets, targets: Targets) -> Measures:
        return Measures(float(targets[answers].mean()), mean_recall(answers, targets))

    def log_odds(self, probabilities: Floats, number: int) -> Floats:
        odds: Floats = probabilities[:, number] / np.delete(probabilities, number, axis=1).sum(axis=1)
        return np.log(odds)
