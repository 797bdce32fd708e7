"""What each chart of a run shows. They stay readable from 2 classes to 1,000, and from one epoch."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, cycle

from ..datasets.leaks import SPLIT_WORDS
from ..runs.records import TITLES, DataRecord, Epoch, Metrics, SearchRecord
from ..tasks.measures import METRIC_TITLES, validation_score
from ..tasks.scores import Scores
from .findings import kept_epochs, search_axis
from .plot import Axis, Chart, Point, Series

# Each can be told from white and from near black.
COLOURS = _BLUE, _ORANGE, _GREEN, _PURPLE = "#4c86c6", "#e07b39", "#3f9b6b", "#a06cc4"
_GREY, _PALE = "#8b929b", "66"
_MOST_DOTS = 40
Logs = Mapping[str, Sequence[Epoch]]


def all_charts(metrics: Metrics, logs: Logs) -> dict[str, Chart]:
    """Each chart that the run has figures for, by name."""
    scores = metrics.test or metrics.valid
    charts = {
        "class_balance": class_balance(metrics.data),
        "accuracy": accuracy_curves(metrics, logs),
        "loss": loss_curves(logs),
        "reliability": reliability(scores) if scores else None,
        "search_history": search_history(metrics.search) if metrics.search else None,
    }
    return {name: chart for name, chart in charts.items() if chart}


def accuracy_curves(metrics: Metrics, logs: Logs) -> Chart | None:
    """The metric on validation by epoch and stage, with a ring on the epoch that each stage kept."""

    def point(epoch: Epoch, radius: float) -> Point:
        return Point(epoch.epoch, validation_score(epoch, metrics.metric), radius)

    series = [
        Series(TITLES[stage], colour, [point(epoch, _dot(epochs)) for epoch in epochs])
        for (stage, epochs), colour in zip(logs.items(), cycle(COLOURS))
    ]
    if kept := [point(epoch, 7) for epoch in kept_epochs(metrics, logs).values()]:
        series.append(Series("kept epoch", _GREY, kept, joined=False, hollow=True))
    return _chart("Epoch", f"Validation {METRIC_TITLES[metrics.metric]}", series, percent=True)


def loss_curves(logs: Logs) -> Chart | None:
    """Each stage's validation loss, and paler its training loss."""
    series = []
    for (stage, epochs), colour in zip(logs.items(), cycle(COLOURS)):
        series += [
            Series("", colour + _PALE, [Point(e.epoch, e.train_loss, _dot(epochs)) for e in epochs]),
            Series(TITLES[stage], colour, [Point(e.epoch, e.valid_loss, _dot(epochs)) for e in epochs]),
        ]
    return _chart("Epoch", "Loss on validation photos; paler, on training photos", series)


def class_balance(data: DataRecord) -> Chart:
    """The photos of each class in each split."""
    classes = sorted(zip(*data.counts.values(), strict=True), key=sum, reverse=True)
    names = SPLIT_WORDS.values()
    series = [
        Series(name, colour, [Point(rank, count, _dot(counts)) for rank, count in enumerate(counts, 1)])
        for name, colour, counts in zip(names, COLOURS, zip(*classes, strict=True), strict=False)
        if any(counts)
    ]
    most = max(5, *map(max, classes))
    return Chart(
        Axis.of_counts("Classes, largest first", (1, len(classes))), Axis.of_values("Photos", (0, most)), series
    )


def reliability(scores: Scores) -> Chart:
    """The share of right answers against their stated confidence."""
    most = max(images for _, _, images in scores.reliability)
    answers = [Point(stated, right, 2.5 + 7.5 * math.sqrt(n / most)) for stated, right, n in scores.reliability]
    return Chart(
        Axis.of_values("Stated confidence", (0, 1), percent=True),
        Axis.of_values("Share of right answers", (0, 1), percent=True),
        [
            Series("confidence that is just right", _GREY + _PALE, [Point(0, 0, 0), Point(1, 1, 0)]),
            Series("answers; a larger dot is more", _BLUE + "cc", answers, joined=False),
        ],
    )


def search_history(search: SearchRecord) -> Chart | None:
    """Each trial's value, and the best so far."""
    complete, pruned = (
        [Point(t.number, t.value, 4.5) for t in search.trials if t.state == state and t.value is not None]
        for state in ("complete", "pruned")
    )
    best = list(accumulate((point.y for point in complete), max))
    steps = [Point(point.x, y, 0) for i, point in enumerate(complete) for y in best[max(0, i - 1) : i + 1]]
    series = [
        Series("best so far", _ORANGE, steps),
        Series("finished", _GREEN, complete, joined=False),
        Series("stopped early", _GREY, pruned, joined=False, hollow=True),
    ]
    return _chart("Trial", search_axis(search), series, percent=bool(search.metric))


def _dot(points: Sequence[object]) -> float:
    return 3 if len(points) <= _MOST_DOTS else 0


def _chart(across: str, up: str, series: list[Series], percent: bool = False) -> Chart | None:
    """Leaves out what diverged. None if that is everything."""
    series = [one._replace(points=[p for p in one.points if math.isfinite(p.y)]) for one in series]
    if not (points := [point for one in series for point in one.points]):
        return None
    x, y = Axis.of_counts(across, [p.x for p in points]), Axis.of_values(up, [p.y for p in points], percent)
    return Chart(x, y, [one for one in series if one.points])
