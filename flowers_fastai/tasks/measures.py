"""The few figures by which models are compared."""

from typing import Any, Literal, NamedTuple

Metric = Literal["accuracy", "mean_class_accuracy", "mean_average_precision"]
METRIC_TITLES: dict[Metric, str] = {
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean per-class accuracy",
    "mean_average_precision": "mean average precision",
}


class Measures(NamedTuple):
    accuracy: float
    """The share of photos whose answer is wholly right."""
    mean_class_accuracy: float
    """The mean of the classes' recalls."""
    mean_average_precision: float | None = None
    """Only where a photo may have several labels."""


def validation_score(record: Any, metric: Metric) -> float:
    """One metric of an epoch's or a stage's record."""
    return float(getattr(record, f"valid_{metric}"))
