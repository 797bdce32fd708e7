"""The viewer: `flowers view [MODEL]`, or `streamlit run app.py [-- MODEL]`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import streamlit as st

from flowers_fastai.datasets.photo_set import Photo
from flowers_fastai.photos.decoding import open_photo
from flowers_fastai.report.findings import thumbnail
from flowers_fastai.support.errors import FlowersError, PhotoError
from flowers_fastai.viewer import dashboard_core as core
from flowers_fastai.viewer import widgets


def try_photos(run: Path) -> None:
    """The uploader and the samples, and below them the answers, the latest first."""
    core.load_model(run)
    uploads = st.file_uploader(
        "Upload one photo or several", accept_multiple_files=True, on_change=choose, args=(None,)
    )
    with st.container(), plain_errors():
        offer_samples(run)
    chosen = st.session_state.get("sample")
    sample = chosen[1] if chosen and chosen[0] == run else None
    if not (uploads or sample):
        return
    explain = st.toggle("Show why, as a heat map")
    with st.container(key="answers"):
        if sample:
            show_answer(run, sample.path.name, sample.path, explain, sample.label)
        for upload in reversed(uploads):
            show_answer(run, upload.name, upload.getvalue(), explain)


def show_answer(run: Path, name: str, photo: bytes | Path, explain: bool, label: str | None = None) -> None:
    """A photo beside its answer. Only a sample has a `label`."""
    left, right = st.container(border=True).columns((2, 3), gap="medium")
    with right:
        widgets.soft(name)
        try:
            widgets.answer(core.predict_flower(photo, run))
        except PhotoError as error:
            widgets.note(f"This file cannot be used: {error}.")
            return
        if label is not None:
            widgets.true_label(label, st.session_state["clicks"])
    frame, shown = left.empty(), open_photo(photo, at_least=480)
    shown.thumbnail((640, 640))
    frame.image(shown, width="stretch")
    if explain:
        with left:
            with st.spinner("Hiding each part of the photo in turn", show_time=True):
                heatmap = core.get_heatmap(photo, run)
            widgets.heat_key(heatmap.label)
        frame.image(heatmap.overlay(), width="stretch")


def offer_samples(run: Path) -> None:
    """A row of held-out photos to click."""
    with st.container(horizontal=True, key="samples"):
        for number, sample in enumerate(core.get_samples(run), 1):
            if small := thumbnail(sample.path, 200):
                with st.container(width=100, gap="xsmall"):
                    st.image(small)
                    st.button(f"Sample {number}", on_click=choose, args=((run, sample),), width="stretch")


def choose(sample: tuple[Path, Photo] | None) -> None:
    """Remembers a run's clicked sample. None forgets it."""
    st.session_state.update(sample=sample, clicks=st.session_state.get("clicks", 0) + 1)


def pick_run(runs: list[Path]) -> Path:
    """The newest at first. The choice then stays, also when a training makes another run the newest."""
    names = {path.name: path for path in runs}
    if st.session_state.get("run") not in names:
        st.session_state["run"] = runs[0].name
    # Streamlit forgets the state of a widget that is not drawn, so the choice is kept apart from it.
    if len(runs) > 1:
        st.session_state["menu"] = st.session_state["run"]
        st.selectbox(
            "Run", sorted(names), key="menu", on_change=lambda: st.session_state.update(run=st.session_state["menu"])
        )
    return names[st.session_state["run"]]


def show_mistakes(run: Path) -> None:
    """The most confused pairs, with a photo of each side."""
    if not (scored := core.get_scores(run)):
        st.info("This model has not been scored, so its mistakes are not known.")
    elif not (pairs := core.get_top_confused_pairs(run)):
        st.info(f"No class was taken for another on the {scored.scores.images:,} {scored.split} photos.")
    elif not any(list(map(widgets.confused_pair, pairs, core.get_pair_examples(run), strict=False))):
        st.info("The run's photos are no longer where they were, so there are no examples.")


@contextmanager
def plain_errors() -> Iterator[None]:
    """A damaged file costs only the part of the page that needs it."""
    try:
        yield
    except (FlowersError, OSError) as problem:
        widgets.note(problem)


def show_training(run: Path) -> None:
    """The tabs below the photos."""
    training, confusion, search = st.tabs(["Training", "Confused pairs", "Search"])
    with training:
        logs, problems = core.get_logs(run)
        for problem in problems:
            widgets.note(problem)
        widgets.training(core.get_metrics(run), logs)
    with confusion, plain_errors():
        show_mistakes(run)
    with search:
        widgets.search(core.get_search(run))


st.set_page_config("flowers_fastai", "🌸")
st.html(widgets.STYLE)
st.header("What is in this photo?")
with plain_errors():
    runs = [Path(name) for name in sys.argv[1:2]] or core.list_runs()
    if not runs:
        st.info("There is no run here yet. Make one with `flowers train demo --preset demo`, then reload this page.")
        st.stop()
    run = pick_run(runs)
    metrics = core.get_metrics(run)
    widgets.headline(core.model_file(run), metrics, core.get_scores(run))
    if metrics and not metrics.chosen and run.is_dir():
        st.info("This run is still training, or was stopped. Run its command again to continue; reload to see more.")
    else:
        with st.container(), plain_errors():
            try_photos(run)
    show_training(run)
