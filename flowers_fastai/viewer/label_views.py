"""The four views of the labelling page."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from ..datasets.answers import Answer
from ..features.suspect_labels import LIKELY_WRONG
from ..support.wording import counted
from ..workflow.gallery import Progress
from ..workflow.label_check import Suspect
from .label_cards import card
from .label_session import Session
from .widgets import html, soft

_PHOTOS, _SETS = 18, 6
_POSSIBLY_WRONG = 0.02


def label(session: Session) -> None:
    """The photos that would teach it most, with its guesses."""
    labeller = session.labeller
    if session.pages.questions is None:
        with _progress() as progress:
            asked = labeller.ask(_PHOTOS, at_random=session.at_random, progress=progress)
        # A wrong guess stands out among others of its class.
        session.pages.questions = sorted(asked, key=lambda question: question.guess or ())
    questions, answers, classes = session.pages.questions, labeller.answers(), list(labeller.classes())
    if not questions:
        st.success("Every photo has been labelled or skipped.")
        _actions(session)
        return
    has_guesses = questions[0].guess is not None
    if not has_guesses:
        soft("Type a class under each photo and press Enter. Guesses begin once two classes have a name.")
    elif all(question.is_check for question in questions):
        soft("These photos were drawn at random, to measure the guesses. Correct every wrong one.")
    else:
        soft("Most of these are photos that it is least sure of. Correct the wrong guesses, then accept the rest.")
    with st.container(key="grid"):
        for number, (path, guess, _) in enumerate(questions):
            with st.container(key=f"card{number}", gap="xsmall"):
                card(session, path, answers.get(path, Answer()), classes, guess)
    left = sum(q.guess is not None and answers.get(q.path, Answer()).is_open for q in questions)
    title = f"Accept {left} {'guess' if left == 1 else 'guesses'}" if left else "Next photos"
    _actions(session, title, lambda: session.do_and_turn(labeller.accept, questions), can_measure=has_guesses)


def review(session: Session) -> None:
    """Labels that are likely to be wrong, each with a suggestion."""
    labeller = session.labeller
    further = st.toggle("Go on to labels that are probably right", on_change=session.turn)
    if session.pages.suspects is None:
        with _progress() as progress:
            session.pages.suspects = labeller.suspects(_POSSIBLY_WRONG if further else LIKELY_WRONG, progress)
    suspects, answers, classes = session.pages.suspects, labeller.answers(), list(labeller.classes())
    if not suspects:
        st.success("No label is left that is likely to be wrong.")
        _actions(session)
        return
    soft(f"{counted(len(suspects), 'label')} to look at, the likeliest to be wrong first.")

    def take(suspect: Suspect) -> None:
        session.do(labeller.set, suspect.path, suspect.suggestion)
        session.refresh()

    with st.container(key="grid"):
        for number, suspect in enumerate(page := suspects[:_PHOTOS]):
            answer = answers.get(suspect.path, Answer())
            with st.container(key=f"card{number}", gap="xsmall"):
                card(session, suspect.path, answer, classes)
                suggestion = "; ".join(suspect.suggestion) or "no label"
                line = '<div class="state">Suggested: <b><bdi>{}</bdi></b><br>{:.0%} that <bdi>{}</bdi> is wrong</div>'
                html(line, suggestion, min(suspect.chance, 0.99), "; ".join(suspect.labels) or "no label")
                st.button(
                    "Take suggestion",
                    session.key("take", number),
                    on_click=take,
                    args=(suspect,),
                    disabled=answer.labels == suspect.suggestion,
                    width="stretch",
                )
    _actions(session, "Confirm as shown", lambda: session.do_and_turn(labeller.confirm, [s.path for s in page]))


def duplicates(session: Session) -> None:
    """Sets of copies and near-duplicates."""
    labeller = session.labeller
    if session.pages.duplicates is None:
        with st.spinner("Comparing the photos"):
            session.pages.duplicates = labeller.duplicates()
    sets, answers, classes = session.pages.duplicates, labeller.answers(), list(labeller.classes())
    if not sets:
        st.success("No duplicates are left to look at.")
        _actions(session)
        return
    soft(f"{counted(len(sets), 'set')} of duplicates. Skip a photo to leave it out of the labels; its file stays.")
    for number, members in enumerate(page := sets[:_SETS]):
        with st.container(border=True):
            if len({frozenset(x) for path in members if (x := answers.get(path, Answer()).labels) is not None}) > 1:
                st.markdown(":orange[**The same shot has different labels.**]")
            if len(members) > _PHOTOS:
                soft(f"The first {_PHOTOS} of {len(members):,} photos.")
            with st.container(key=f"grid{number}"):
                for place, path in enumerate(members[:_PHOTOS]):
                    with st.container(key=f"card{number}-{place}", gap="xsmall"):
                        card(session, path, answers.get(path, Answer()), classes)
                        soft("/".join(path.parts[-3:]))
    photos = [path for members in page for path in members]
    _actions(session, "Keep as shown", lambda: session.do_and_turn(labeller.keep_duplicates, photos))


def classes(session: Session) -> None:
    """The classes with their sizes, and a form that renames or merges."""
    if counts := session.labeller.classes():
        old, new = session.key("old"), session.key("new")

        def rename() -> None:
            session.do_and_turn(session.labeller.rename, st.session_state[old], st.session_state[new])

        with st.form(session.key("rename")):
            left, right = st.columns(2)
            left.selectbox("Class", list(counts), key=old)
            right.selectbox(
                "New name",
                list(counts),
                None,
                key=new,
                placeholder="Type a name, or pick a class to merge into",
                accept_new_options=True,
            )
            st.form_submit_button("Rename or merge", on_click=rename)
        with st.container(key="grid", gap="xsmall"):
            for name, count in counts.items():
                html('<div class="state"><b><bdi>{}</bdi></b> · {}</div>', name, counted(count, "photo"))
    else:
        st.info("No class has a name yet.")
    _actions(session)


def _actions(
    session: Session, title: str = "", finish: Callable[[], None] | None = None, can_measure: bool = False
) -> None:
    """The bar that stays at the foot of the window."""
    with st.bottom, st.container(horizontal=True, gap="xsmall"):
        if finish:
            # A key for each page, so that the second half of a double click cannot accept photos that nobody has seen.
            st.button(title, f"finish-{id(session.pages)}", on_click=finish, type="primary")
        st.button("Undo", on_click=session.undo, disabled=not session.labeller.undoable)
        if can_measure:
            st.button("Spot check", on_click=session.turn, args=(True,))


@contextmanager
def _progress() -> Iterator[Progress]:
    place = st.empty()
    yield lambda done, total: place.progress(done / total, f"Looking at the photos: {done:,} of {total:,}")
    place.empty()
