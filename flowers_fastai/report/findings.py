"""What the report and the viewer point out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image, ImageOps

from ..photos.decoding import open_photo
from ..runs.best_epoch import best_epoch
from ..runs.records import TITLES, Epoch, Metrics, SearchRecord
from ..support.errors import PhotoError
from ..tasks.measures import METRIC_TITLES, validation_score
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
    """Those that were missed or wrongly given, the lowest F1 first."""
    faulty = [row for row in scores.per_class if row.f1 is not None and row.f1 < 1]
    return sorted(faulty, key=lambda row: row.f1 or 0)[:top]


def class_sizes(metrics: Metrics) -> list[tuple[str, int, list[float]]]:
    """The largest first: each class's name, its photos, and those of each split as a share of the largest class."""
    rows = list(zip(*metrics.data.counts.values(), strict=True))
    most = max(map(sum, rows))
    sizes = [(name, sum(row), [count / most for count in row]) for name, row in zip(metrics.classes, rows, strict=True)]
    return sorted(sizes, key=lambda size: -size[1])


def why_chosen(metrics: Metrics) -> str | None:
    """A sentence, where the run's stage is not the one with the best score."""
    if not metrics.chosen:
        return None
    best = max(metrics.stages, key=metrics.score_of)
    if metrics.score_of(best) <= metrics.score_of(metrics.chosen):
        return None
    if metrics.max_mb:
        return f"{TITLES[best]} scored higher, but the model had to fit in {metrics.max_mb:g} MB."
    return f"{TITLES[best]} scored higher, but the run was set to another stage."


def kept_epochs(metrics: Metrics, logs: Mapping[str, Sequence[Epoch]]) -> dict[str, Epoch]:
    """For each finished stage, the epoch whose weights it has."""

    def kept(stage: str) -> Epoch | None:
        if not metrics.by_hand:
            return best_epoch(logs[stage], metrics.metric)
        # The user's callbacks decided, so only the score tells. Without any, it is the last.
        score = metrics.score_of(stage)
        return min(reversed(logs[stage]), key=lambda epoch: abs(validation_score(epoch, metrics.metric) - score))

    return {stage: epoch for stage in logs if stage in metrics.stages and (epoch := kept(stage))}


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
