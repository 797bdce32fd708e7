"""Pieces of the page. Streamlit reads most labels as Markdown, so users' text goes through `html` alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import streamlit as st
from markupsafe import Markup

from ..inference.classifier import Prediction
from ..report.charts import COLOURS
from ..report.findings import search_axis, search_value, thumbnail
from ..runs.records import TITLES, Metrics, SearchRecord
from ..tasks.measures import METRIC_TITLES, Metric
from .dashboard_core import SplitScores

STYLE = """<style>
  [data-testid=stMainBlockContainer] { padding-top: 2.5rem; max-width: 58rem }
  .soft { opacity: .7; font-size: .875rem; overflow-wrap: anywhere }
  .note { padding: .6rem .9rem; border-radius: .5rem; background: #e07b3922; overflow-wrap: anywhere }
  .rank { display: flex; justify-content: space-between; gap: 1rem; margin-top: .7rem; overflow-wrap: anywhere }
  .answer .rank:first-of-type { font-size: 1.3rem; font-weight: 600; margin-top: 0 }
  .rank span:last-child { white-space: nowrap }
  .track { height: .6rem; border-radius: .3rem; background: #8883 }
  .bar { height: 100%; border-radius: .3rem; background: #3f9b6b }
</style>"""
_ROW = Markup('<div class="rank"><span>{}</span><span>{}</span></div>')
_BAR = Markup('<div class="track"><div class="bar" style="width: {:.1%}"></div></div>')


def html(template: str, *values: object) -> None:
    """Shows the template with its values escaped."""
    st.html(Markup(template).format(*values))


def note(text: object) -> None:
    """A highlighted line."""
    html('<div class="note">{}</div>', text)


def soft(text: object) -> None:
    """A small, pale line."""
    html('<div class="soft">{}</div>', text)


def headline(metrics: Metrics, file: Path, scored: SplitScores | None) -> None:
    """Names what is open, with its own figure and no other model's."""
    parts = [metrics.data.name, f"{len(metrics.classes):,} classes", metrics.backbone]
    if file.is_file():
        parts.append(file.name)
    if scored:
        parts.append(f"{scored.split} {scored.scores.headline}")
    elif file.suffix == ".pkl" and file.stem in metrics.stages:
        parts.append(f"validation accuracy {metrics.stages[file.stem].valid_accuracy:.1%}")
    soft(" · ".join(parts))
    if scored and scored.split == "test" and metrics.data.caveat:
        note(metrics.data.caveat)


def _bars(shares: Mapping[str, float]) -> Markup:
    return Markup().join(_ROW.format(name, f"{share:.1%}") + _BAR.format(share) for name, share in shares.items())


def answer(prediction: Prediction) -> None:
    """A bar for each label."""
    if prediction.unknown:
        note("Unknown: this photo is probably none of the model's classes. The nearest are:")
    html('<div class="answer">{}</div>', _bars(dict(prediction)) or "No label applies.")


def curves(accuracies: Mapping[str, list[float]], metric: Metric) -> None:
    """Each stage's validation score, by epoch."""
    if not accuracies:
        st.info("There are no training curves for this model.")
        return
    rows = [
        {"Epoch": epoch, "Score": value, "Stage": TITLES[stage]}
        for stage, values in accuracies.items()
        for epoch, value in enumerate(values, 1)
    ]
    scale = {"domain": [TITLES[stage] for stage in accuracies], "range": [COLOURS[stage] for stage in accuracies]}
    _chart(
        rows,
        {"type": "line", "point": True},
        "Epoch",
        "Stage",
        scale,
        {"title": f"Validation {METRIC_TITLES[metric]}", "format": ".0%"},
    )


def confused_pair(pair: tuple[str, str, int], photos: tuple[Path, Path | None]) -> bool:
    """False if the photos are gone."""
    true, predicted, count = pair
    pictures = [small for path in photos if path and (small := thumbnail(path, 240))]
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        for picture in pictures:
            st.image(picture, width=128)
        html(
            "<b>{}</b><br>taken for <b>{}</b><div class='soft'>{}</div>",
            true,
            predicted,
            "once" if count == 1 else f"{count} times",
        )
    return bool(pictures)


def search(found: SearchRecord | None) -> None:
    """The best parameters, their importance, and each trial."""
    if not found:
        st.info("This run has no search results.")
        return
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown(f"**Best parameters** ({search_value(found)})")
        shown = {name: f"{v:.3g}" if isinstance(v, float) else v for name, v in found.best_params.items()}
        st.html(Markup().join(_ROW.format(name, value) for name, value in shown.items()))
    with right:
        st.markdown("**Importance**")
        st.html(_bars(found.importance) or "<p>It takes more finished trials to tell.</p>")
    st.markdown("**History**")
    rows = [{"Trial": t.number, "Score": t.value, "State": t.state} for t in found.trials if t.value is not None]
    _chart(
        rows,
        {"type": "circle", "size": 110},
        "Trial",
        "State",
        {"domain": ["complete", "pruned"], "range": ["#3f9b6b", "#9aa0a6"]},
        {"title": search_axis(found), "format": ".0%" if found.metric else ".3g"},
    )


def _chart(
    rows: list[dict[str, Any]], mark: dict[str, Any], x: str, colour: str, scale: dict[str, Any], y_axis: dict[str, str]
) -> None:
    encoding = {
        "x": {"field": x, "type": "quantitative", "axis": {"tickMinStep": 1, "format": "d"}},
        "y": {
            "field": "Score",
            "type": "quantitative",
            "axis": y_axis,
            "scale": {"zero": False},
        },
        "color": {"field": colour, "scale": scale, "legend": {"orient": "top", "title": None, "columns": 2}},
    }
    st.vega_lite_chart(
        {"data": {"values": rows}, "mark": {**mark, "tooltip": True}, "encoding": encoding, "height": 420}
    )
