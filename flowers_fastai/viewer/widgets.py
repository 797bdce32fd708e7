"""Pieces of the page. Streamlit reads most labels as Markdown, so users' text goes through `html` alone."""

from collections.abc import Mapping
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from ..inference.classifier import Prediction
from ..inference.heatmap import RAMP
from ..report.charts import Logs, accuracy_curves, search_history
from ..report.findings import kept_epochs, search_value, thumbnail
from ..report.plot import Chart
from ..report.templates import parts
from ..runs.records import Metrics, SearchRecord
from .dashboard_core import SplitScores

_CSS = """
  [data-testid=stMainBlockContainer] { padding-top: 2.5rem; max-width: 58rem }
  [data-testid=stHtml] { overflow-wrap: anywhere }
  .soft { opacity: .7; font-size: .875rem }
  .note { padding: .6rem .9rem; border-radius: .5rem; background: #e07b3922 }
  .rank { display: flex; justify-content: space-between; gap: 1rem; margin-top: .7rem }
  .rank > span { white-space: nowrap }
  .verdict, .answer .rank:first-of-type { font-size: 1.3rem; font-weight: 600; margin-top: 0 }
  .track, .key { height: .6rem; border-radius: .3rem; background: #8883 }
  .bar { height: 100%; border-radius: .3rem; background: #3f9b6b }
  .nearest { font-size: .875rem; opacity: .75 } .nearest .bar { background: #8b929b }
  #true-label { scroll-margin: 1.5rem }
  .key { margin-bottom: .3rem }
  .caption { font-size: .85rem; line-height: 1.3 }
  .st-key-samples { flex-wrap: nowrap; overflow-x: auto } .st-key-samples > div { flex-shrink: 0 }
  .st-key-answers img { max-height: 22rem; object-fit: contain }
  /* On a phone the columns are stacked, and the answer comes before its photo. */
  @media (max-width: 640px) {
    .st-key-answers [data-testid=stHorizontalBlock] { flex-direction: column-reverse; flex-wrap: nowrap; gap: 1rem }
    .st-key-answers [data-testid=stColumn] { flex: none; width: 100% }
  }
"""
STYLE = f"<style>{parts().style()}{_CSS}</style>"
_ROW = Markup('<div class="rank"><bdi>{}</bdi><span>{}</span></div>')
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


def headline(file: Path, metrics: Metrics | None, scored: SplitScores | None) -> None:
    """Names the file that is open, with its own figure and no other model's."""
    facts = []
    if metrics:
        stage = metrics.stages.get(metrics.stage_of(file.stem))
        backbone = stage.model.backbone if stage and stage.model else metrics.backbone
        facts = [metrics.data.name, f"{len(metrics.classes):,} classes", backbone]
        if scored:
            facts.append(f"{scored.split} {scored.scores.headline}")
        elif file.suffix == ".pkl" and file.stem in metrics.stages:
            facts.append(f"validation accuracy {metrics.stages[file.stem].valid_accuracy:.1%}")
    name = Path(*file.parts[-3 if file.parent.name == "models" else -2 :]) if metrics else file.name
    html('<div class="soft"><b><bdi>{}</bdi></b>' + " · <bdi>{}</bdi>" * len(facts) + "</div>", name, *facts)
    if metrics and scored and scored.split == "test" and metrics.data.caveats:
        note(" ".join(metrics.data.caveats))


def _bars(shares: Mapping[str, float]) -> Markup:
    return Markup().join(_ROW.format(name, f"{share:.1%}") + _BAR.format(share) for name, share in shares.items())


def answer(prediction: Prediction) -> None:
    """A bar for each label. For an unknown photo they are small and grey, since they are probably all wrong."""
    bars = _bars(dict(prediction))
    if prediction.unknown:
        html(
            '<div class="verdict">Unknown</div><div>This photo is probably none of the classes.{}</div>'
            '<div class="nearest">{}</div>',
            " The nearest are:" if bars else "",
            bars,
        )
    else:
        html('<div class="answer">{}</div>', bars or Markup('<div class="verdict">No label applies</div>'))


def true_label(label: str, click: int) -> None:
    """The last line of a sample's answer, which is scrolled to: on a phone it would be off the screen."""
    html('<div id="true-label">True label: <b><bdi>{}</bdi></b></div>', label or "none")
    # The browser runs a script again only when its text changes.
    scroll = f'/* {click} */ document.getElementById("true-label").scrollIntoView({{block: "nearest"}})'
    st.html(f"<script>{scroll}</script>", unsafe_allow_javascript=True)


def heat_key(label: str) -> None:
    """What the heat map's colours mean."""
    html(
        '<div class="key" style="background: linear-gradient(90deg, {})"></div><div class="soft">From no effect to '
        "the most: how far hiding each part of the photo lowers the score of <b><bdi>{}</bdi></b>.</div>",
        ", ".join(f"rgb{colour}" for colour in RAMP),
        label,
    )


def training(metrics: Metrics | None, logs: Logs) -> None:
    """What each stage scored, which one won, and the curves."""
    if metrics and metrics.stages:
        st.html(parts().stages(metrics, kept_epochs(metrics, logs)))
    if metrics and metrics.forms:
        st.html(parts().forms(metrics))
    if metrics and (curves := accuracy_curves(metrics, logs)):
        _plot(curves)
    else:
        st.info("There are no training curves for this model.")


def confused_pair(pair: tuple[str, str, int], photos: tuple[Path, Path | None]) -> bool:
    """False if the photos are gone."""
    true, predicted, count = pair
    captions = "A mistaken photo of <b><bdi>{0}</bdi></b>", "A training photo of <b><bdi>{1}</bdi></b>"
    shown = [
        (small, text) for path, text in zip(photos, captions, strict=True) if path and (small := thumbnail(path, 280))
    ]
    with st.container(border=True):
        times = "once" if count == 1 else f"{count} times"
        html("<b><bdi>{}</bdi></b> was taken for <b><bdi>{}</bdi></b> {}", true, predicted, times)
        with st.container(horizontal=True):
            for picture, caption in shown:
                with st.container(width=136, gap="xsmall"):
                    st.image(picture)
                    html(f'<div class="caption">{caption}</div>', true, predicted)
    return bool(shown)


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
    if history := search_history(found):
        _plot(history)


def _plot(chart: Chart) -> None:
    # st.html would strip the SVG. A chart holds no user's text, and on one line Markdown leaves it alone.
    st.markdown(" ".join(parts().plot(chart).split()), unsafe_allow_html=True)
