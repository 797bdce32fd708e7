"""How far the stated confidence holds, and where to cut it."""

import math

from ..runs.records import Metrics
from ..tasks.scores import Cut, Scores

_SMALL_GAP = 0.03
_FINE_MARGIN = 0.05
_FEWEST_MISTAKES, _FEWEST_KEPT = 4, 20


def trust_verdict(scores: Scores) -> tuple[str, str]:
    """The answer to "Can the confidence be trusted?", and its grounds. A gap that chance explains is no finding."""
    bins, total = scores.reliability, sum(images for _, _, images in scores.reliability)
    stated, right = (sum(row[column] * row[2] for row in bins) / total for column in (0, 1))
    # With true confidences, each bin's gap is about the size of a normal deviate with this spread.
    spreads = [math.sqrt(images * share * (1 - share)) / total for share, _, images in bins]
    by_chance = math.sqrt(2 / math.pi) * sum(spreads) + 2 * math.sqrt(1 - 2 / math.pi) * math.hypot(*spreads)
    subject = "its answers" if scores.mean_average_precision is None else "its yes or no for each label"
    grounds = f"On average it was {stated:.0%} sure of {subject}, and right {right:.0%} of the time"
    if scores.calibration_error > max(by_chance, _SMALL_GAP):
        if abs(stated - right) < scores.calibration_error / 2:
            return "Only roughly.", f"{grounds}, but it is too sure of some answers and too modest about others."
        if stated > right:
            return "Not fully: it is too sure of itself.", f"{grounds}, a wider gap than chance explains."
        return "Yes, and it errs on the modest side.", f"{grounds}."
    low, high = scores.accuracy_interval
    if (margin := (high - low) / 2) > _FINE_MARGIN:
        hidden = f"with only {scores.images:,} photos, a gap of {100 * margin:.0f} points could be chance or go unseen"
        return "The test is too small to be sure.", f"{grounds}; {hidden}."
    return "Yes.", f"{grounds}, over {scores.images:,} photos."


def suggested_cut(metrics: Metrics) -> Cut | None:
    """The lowest threshold that halves the rate of mistakes on validation, if there are photos enough to tell.

    A cross-validated run gets none: its only figures are its test.
    """
    valid = metrics.valid
    if not valid or valid.folds or round((1 - valid.accuracy) * valid.images) < _FEWEST_MISTAKES:
        return None
    cuts = (cut for cut in valid.cuts if cut.threshold and cut.kept >= _FEWEST_KEPT)
    return next((cut for cut in cuts if 1 - (cut.accuracy or 0) <= (1 - valid.accuracy) / 2), None)
