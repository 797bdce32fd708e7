"""What the report and the viewer point out."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageOps

from ..photos.decoding import open_photo
from ..runs.records import Epoch, Metrics, SearchRecord
from ..support.errors import PhotoError
from ..tasks.measures import METRIC_TITLES
from ..tasks.scores import ClassRow, Scores
from ..tasks.task import are_uneven

_OVERFIT_RISE = 0.05


def aim_of(metrics: Metrics) -> str:
    """What the run's choices were made for, and on uneven classes what the other way would be."""
    judge = "in cross-validation" if metrics.data.folds else "on validation"
    aim, counts = f"{METRIC_TITLES[metrics.metric]} {judge}", metrics.data.counts["train"]
    if metrics.multi_label or not are_uneven(counts):
        return f"{aim}."
    if metrics.metric == "accuracy":
        return f"{aim}: every photo counts alike. The classes are uneven; --balance makes every class count alike."
    return f"{aim}: every class counts alike, so a rare class is named even where a common one is likelier."


def worst_classes(scores: Scores, top: int = 10) -> list[ClassRow]:
    """Those with a missed photo, the lowest recall first."""
    missed = [row for row in scores.per_class if row.recall is not None and row.recall < 1]
    return sorted(missed, key=lambda row: row.recall or 0)[:top]


def overfitting_remark(epochs: Sequence[Epoch]) -> str | None:
    """When validation loss has turned upwards for good while training loss went on falling."""
    lowest, last = min(epochs, key=lambda epoch: epoch.valid_loss), epochs[-1]
    rose = all(epoch.valid_loss > lowest.valid_loss + _OVERFIT_RISE for epoch in epochs[-2:])
    if not (rose and last.train_loss < lowest.train_loss):
        return None
    return (
        f"overfits: validation loss was lowest at epoch {lowest.epoch} ({lowest.valid_loss:.2f}) and rose to "
        f"{last.valid_loss:.2f} while training loss kept falling. More photos, more augmentation or fewer epochs help."
    )


def search_axis(search: SearchRecord) -> str:
    """What a trial's value is."""
    return f"Validation {METRIC_TITLES[search.metric]}" if search.metric else "Objective"


def search_value(search: SearchRecord) -> str:
    """The best trial's value, by name."""
    if search.metric:
        return f"{search.best_value:.1%} {METRIC_TITLES[search.metric]} on validation"
    return f"an objective of {search.best_value:.4g}"


def thumbnail(path: str | Path, side: int) -> Image.Image | None:
    """None if the photo is gone."""
    try:
        return ImageOps.fit(open_photo(path, at_least=side), (side, side))
    except PhotoError:
        return None
