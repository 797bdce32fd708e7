"""Which epoch of a fit is kept."""

import math
from collections.abc import Sequence

from ..tasks.measures import Metric, validation_score
from .records import Epoch


def best_epoch(history: Sequence[Epoch], metric: Metric) -> Epoch | None:
    """By the metric on validation, then by loss. None if every epoch diverged."""
    sound = [epoch for epoch in history if math.isfinite(epoch.valid_loss)]
    return max(sound, key=lambda epoch: (validation_score(epoch, metric), -epoch.valid_loss), default=None)
