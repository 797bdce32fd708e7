"""PNG charts of a run. They stay readable from 2 classes to 1,000."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..runs.records import FEATURE_EXTRACT, FINETUNED, STAGES, TITLES, DataRecord, Epoch, Metrics, SearchRecord
from ..tasks.measures import METRIC_TITLES, Metric, validation_score
from ..tasks.scores import Scores
from .findings import search_axis, worst_classes

_BLUE, _ORANGE, _GREEN = "#4c78a8", "#e07b39", "#3f9b6b"
COLOURS = dict.fromkeys(STAGES, _GREEN) | {FEATURE_EXTRACT: _BLUE, FINETUNED: _ORANGE}
_GREY = "#9aa0a6"
_MAX_NAMED_CLASSES = 20
Logs = Mapping[str, Sequence[Epoch]]


def all_charts(metrics: Metrics, logs: Logs) -> dict[str, bytes]:
    """Each chart that the run has figures for, as PNG, by name."""
    figures = {"class_balance": class_balance(metrics.data, metrics.classes)}
    if logs:
        figures |= {"accuracy": accuracy_curves(logs, metrics.metric), "loss": loss_curves(logs)}
    if scores := metrics.test or metrics.valid:
        figures["reliability"] = reliability(scores)
        if worst := worst_classes(scores):
            figures["worst_classes"] = bars({row.name: row.recall or 0.0 for row in worst}, "Recall")
    if metrics.search:
        figures["search_history"] = search_history(metrics.search)
        if metrics.search.importance:
            figures["search_importance"] = bars(metrics.search.importance, "Share of importance")
    return {name: _png(figure, metrics.data.name) for name, figure in figures.items()}


def _png(figure: Figure, data_name: str) -> bytes:
    figure.text(0.995, 0.01, _short([data_name])[0], ha="right", color=_GREY, size=8)
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The font lacks some scripts; the page's tables have the names too.
        figure.savefig(content, format="png", dpi=130)
    return content.getvalue()


def _axes(columns: int = 1, width: float = 6.4) -> tuple[Figure, Any]:
    figure = Figure((width, 3.3), layout="constrained")
    axes = figure.subplots(1, columns, sharey=True, squeeze=False)[0]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(axis="y", alpha=0.25)
        axis.set_axisbelow(True)
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure, axes


def _short(names: Sequence[str]) -> list[str]:
    # A pair of dollar signs would be set as a formula.
    return [(name if len(name) <= 26 else f"{name[:25]}…").replace("$", r"\$") for name in names]


def accuracy_curves(logs: Logs, metric: Metric) -> Figure:
    """The metric on validation, by epoch and stage."""
    figure, (axis,) = _axes()
    for stage, epochs in logs.items():
        accuracy = [validation_score(epoch, metric) for epoch in epochs]
        axis.plot([epoch.epoch for epoch in epochs], accuracy, ".-", color=COLOURS[stage], label=TITLES[stage])
    axis.set(xlabel="Epoch", ylabel=f"Validation {METRIC_TITLES[metric]}")
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.legend(frameon=False)
    return figure


def loss_curves(logs: Logs) -> Figure:
    """Training and validation loss, in a panel for each stage."""
    figure, axes = _axes(len(logs), width=max(6.4, 3.2 * len(logs)))
    for axis, (stage, epochs) in zip(axes, logs.items(), strict=True):
        numbers = [epoch.epoch for epoch in epochs]
        axis.plot(numbers, [epoch.train_loss for epoch in epochs], ".--", color=_GREY, label="training")
        axis.plot(numbers, [epoch.valid_loss for epoch in epochs], ".-", color=COLOURS[stage], label="validation")
        axis.set(title=TITLES[stage], xlabel="Epoch")
        axis.legend(frameon=False)
    axes[0].set(ylabel="Loss")
    return figure


def class_balance(data: DataRecord, classes: Sequence[str]) -> Figure:
    """The photos of each class, stacked by split."""
    figure, (axis,) = _axes()
    counts = np.array(list(data.counts.values()))
    order = np.argsort(-counts.sum(axis=0), kind="stable")
    places, below, named = np.arange(len(classes)), np.zeros(len(classes)), len(classes) <= _MAX_NAMED_CLASSES
    for split, row, colour in zip(data.counts, counts[:, order], (_BLUE, _ORANGE, _GREEN), strict=True):
        if named:
            axis.bar(places, row, bottom=below, color=colour, label=split)
        else:
            axis.stairs(below + row, baseline=below, fill=True, color=colour, label=split)
        below = below + row
    if named:
        axis.set_xticks(places, _short([classes[i] for i in order]), rotation=35, ha="right")
    axis.set(xlabel="" if named else "Classes, largest first", ylabel="Photos")
    figure.legend(frameon=False, ncols=3, loc="outside upper right")
    return figure


def reliability(scores: Scores) -> Figure:
    """The share of right answers against their stated confidence."""
    figure, (axis,) = _axes()
    confidence, accuracy, images = np.array(scores.reliability).T
    axis.plot((0, 1), (0, 1), "--", color=_GREY, label="perfectly calibrated")
    axis.scatter(
        confidence, accuracy, 14 + 260 * images / images.max(), _BLUE, alpha=0.8, label="answers; larger is more"
    )
    axis.set(xlabel="Stated confidence", ylabel="Share right", xlim=(0, 1.04), ylim=(-0.04, 1.08))
    axis.set_xticks(np.linspace(0, 1, 6))
    for scale in (axis.xaxis, axis.yaxis):
        scale.set_major_formatter(PercentFormatter(1))
    figure.legend(frameon=False, markerscale=0.5, ncols=2, loc="outside upper right")
    return figure


def bars(shares: Mapping[str, float], title: str) -> Figure:
    """A labelled bar for each share."""
    figure, (axis,) = _axes()
    drawn = axis.barh(range(len(shares)), list(shares.values()), color=_BLUE, height=0.6)
    axis.bar_label(drawn, fmt="{:.0%}", padding=3)
    axis.set_yticks(range(len(shares)), _short(list(shares)))
    axis.set(xlabel=title, xlim=(0, 1.1), xticks=[])
    axis.grid(visible=False)
    axis.invert_yaxis()
    return figure


def search_history(search: SearchRecord) -> Figure:
    """Each trial's value, and the best so far."""
    figure, (axis,) = _axes()
    for state, colour, marker in (("complete", _GREEN, "o"), ("pruned", _GREY, "x")):
        if points := [(t.number, t.value) for t in search.trials if t.state == state and t.value is not None]:
            numbers, values = zip(*points, strict=True)
            axis.scatter(numbers, values, color=colour, marker=marker, label=state)
            if state == "complete":
                axis.step(numbers, np.maximum.accumulate(values), where="post", color=_ORANGE, label="best so far")
    axis.set(xlabel="Trial", ylabel=search_axis(search))
    if search.metric:
        axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.legend(frameon=False)
    return figure
