"""The page of `flowers label`. Its arguments are the folder, the table and the settings as JSON."""

import shlex
import sys

import streamlit as st

st.set_page_config("Label photos", "🌸")
st.subheader("Label photos", anchor=False)
# Importing torch takes seconds, for which the page would be blank.
with st.spinner("Loading the model"):
    from flowers_fastai.datasets.answers import are_several
    from flowers_fastai.datasets.description import describe
    from flowers_fastai.datasets.photo_set import PhotoSet
    from flowers_fastai.datasets.readers.choosing import NoLabelsError
    from flowers_fastai.datasets.sources import find_photos, photos_to_label
    from flowers_fastai.settings.fields import Settings
    from flowers_fastai.support.errors import FlowersError
    from flowers_fastai.support.wording import counted
    from flowers_fastai.viewer import label_cards, label_views, widgets
    from flowers_fastai.viewer.label_session import Session
    from flowers_fastai.workflow.gallery import Gallery
    from flowers_fastai.workflow.labeller import Labeller

FOLDER, TABLE, SETTINGS = sys.argv[1], sys.argv[2], Settings.model_validate_json(sys.argv[3])
VIEWS = {
    "Label": label_views.label,
    "Review": label_views.review,
    "Duplicates": label_views.duplicates,
    "Classes": label_views.classes,
}
FEWEST_CHECKS = 5


@st.cache_resource(show_spinner="Loading the model")
def shared_gallery() -> Gallery:
    """One for all tabs."""
    return Gallery(photos_to_label(FOLDER, SETTINGS), SETTINGS, in_background=True)


@st.cache_resource(show_spinner="Looking for labels")
def given_labels() -> PhotoSet | FlowersError | None:
    """The data's own labels, or why they cannot be read."""
    try:
        data = find_photos(FOLDER, SETTINGS)
    except NoLabelsError:
        return None
    except FlowersError as error:
        return error
    return data if len(data.classes) > 1 else None


def offer_given_labels(session: Session, data: PhotoSet) -> None:
    """Subfolders may be classes or only years and cameras, which the user alone knows."""

    def adopt() -> None:
        if session.do(session.labeller.adopt, data):
            st.session_state["view"] = "Review"

    with st.container(border=True):
        st.markdown("**These photos seem to have labels already.**")
        for line in describe(data):
            widgets.soft(line)
        widgets.soft(f"A review copies them into {TABLE}, and your corrections go there.")
        with st.container(horizontal=True):
            st.button("Review these labels", on_click=adopt, type="primary")
            st.button("Label from scratch", on_click=setattr, args=(session, "ignores_given_labels", True))


def show_figures(labeller: Labeller) -> None:
    """How far the work has come, and how good the guesses are."""
    labelled, total, classes = len(labeller.labels()), len(labeller.gallery.photos), len(labeller.classes())
    share, detail = "?", f"guesses right: it takes {FEWEST_CHECKS} spot checks to tell"
    if (found := labeller.estimate()) and found.checked >= FEWEST_CHECKS:
        share = f"{found.right / found.checked:.0%}"
        detail = f"guesses right ({found.low:.0%} to {found.high:.0%}, from {found.checked} random photos)"
    line = '<div class="figures"><span><b>{:,}</b> of {:,} labelled</span><span><b>{:,}</b> {}</span>'
    line += "<span><b>{}</b> {}</span></div>"
    widgets.html(line, labelled, total, classes, "class" if classes == 1 else "classes", share, detail)


def show_reading(gallery: Gallery) -> None:
    """The work in the background, and the files that it could not read."""
    if gallery.is_reading:
        text = f"It has looked at {gallery.count_read:,} of {len(gallery.photos):,} photos. You need not wait."
        st.progress(gallery.count_read / len(gallery.photos), text)
    if unreadable := gallery.unreadable:
        path, cause = next(iter(unreadable.items()))
        count = counted(len(unreadable), "file")
        widgets.soft(f'Left out: {count}, such as "{path.name}": {cause}. flowers audit lists them.')


def show_page(session: Session) -> None:
    """The figures, and the view that is chosen."""
    labeller = session.labeller
    if session.problem:
        st.toast("That change was not saved. The top of the page says why.", icon="⚠️")
        widgets.note(session.problem)
        session.problem = ""
    answers = labeller.answers()
    if not answers and not session.ignores_given_labels:
        if isinstance(given := given_labels(), PhotoSet):
            offer_given_labels(session, given)
            return
        if given:
            widgets.note(f"No labels were taken from the data. {given}")
    show_figures(labeller)
    with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
        st.session_state.setdefault("view", "Label")
        view = st.segmented_control(
            "View", list(VIEWS), key="view", required=True, on_change=session.refresh, label_visibility="collapsed"
        )
        if several := are_several(answers):
            st.session_state["several"] = True
        st.toggle("Several labels a photo", key="several", disabled=several)
    VIEWS[view or "Label"](session)
    labeller.gallery.start_reading()  # Only now, since it takes every core.
    st.fragment(show_reading, run_every=2 if labeller.gallery.is_reading else None)(labeller.gallery)


st.html(widgets.STYLE + label_cards.STYLE)
widgets.html(
    '<div class="soft">Every answer is saved at once. When the guesses are good enough: <code>{}</code></div>',
    f"flowers train {shlex.quote(TABLE)}",
)
try:
    if "session" not in st.session_state:
        st.session_state["session"] = Session(Labeller(FOLDER, TABLE, gallery=shared_gallery()))
    show_page(st.session_state["session"])
except (FlowersError, OSError) as problem:
    widgets.note(problem)
