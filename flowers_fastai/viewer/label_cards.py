"""A photo with the menu that labels it. Menus show plain text; all other text of the user's goes through `html`."""

import io
from pathlib import Path

import streamlit as st

from ..datasets.answers import SKIPPED, Answer
from ..photos.decoding import open_photo
from ..support.errors import PhotoError
from .label_session import Session
from .widgets import html, note

STYLE = """<style>
  [data-testid=stMainBlockContainer] { max-width: 78rem; padding: 2.5rem clamp(1rem, 3vw, 3rem) 2rem }
  [data-testid=stBottomBlockContainer] { max-width: 78rem; padding: .6rem clamp(1rem, 3vw, 3rem) }
  [data-testid=stBottom] > div { border-top: 1px solid #8884 }
  [class*=st-key-grid] { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(11rem, 45%), 1fr)) }
  [class*=st-key-grid] > * { min-width: 0; align-self: start }
  [class*=st-key-card] img { aspect-ratio: 5 / 4; object-fit: contain; background: #8882 }
  [class*=st-key-card] button[kind=tertiary] { min-height: 0; padding: 0; display: flex }
  [class*=st-key-card] button[kind=tertiary] p { font-size: .8rem; line-height: 1.25; opacity: .75 }
  .state { font-size: .8rem; line-height: 1.25; overflow-wrap: anywhere }
  .state.guess { color: #c2690f }
  .state.saved { color: #3f9b6b }
  .state.open { opacity: .7 }
  .figures { display: flex; flex-wrap: wrap; gap: .4rem 2.5rem }
  .figures b { font-size: 1.5rem; margin-right: .3rem }
</style>"""
_SIDE = 640
_FITS_THE_MENU = 16


def card(
    session: Session, path: Path, answer: Answer, classes: list[str], guess: tuple[str, ...] | None = None
) -> None:
    """Shows the photo's answer, or else the guess. A choice in its menu is saved at once."""
    try:
        st.image(_picture(path), width="stretch")
    except PhotoError as error:
        note(error.about(path.name))
    shown = guess if answer.is_open else answer.labels
    _menu(session, path, shown or (), classes)
    with st.container(horizontal=True, horizontal_alignment="distribute", gap="xsmall", wrap=False):
        kind, text = _state(answer, shown)
        html('<div class="state {}" title="{}" dir="auto">{}</div>', kind, path, text)
        if SKIPPED not in answer.notes:
            st.button("Skip", session.key("skip", path), on_click=_skip, args=(session, path), type="tertiary")


def _state(answer: Answer, shown: tuple[str, ...] | None) -> tuple[str, str]:
    if shown is None:
        return "open", "No label yet" if answer.is_open else "Skipped"
    kind, word = ("guess", "Guess") if answer.is_open else ("saved", "✓ Saved")
    names = "; ".join(shown) or "no label applies"
    return kind, f"{word}: {names}" if not shown or max(map(len, shown)) > _FITS_THE_MENU else word


def _menu(session: Session, path: Path, shown: tuple[str, ...], classes: list[str]) -> None:
    several = st.session_state["several"]
    key, options = session.key("menu", several, path), list(dict.fromkeys([*classes, *shown]))

    def save() -> None:
        if (chosen := st.session_state.get(key)) is not None:
            session.do(session.labeller.set, path, chosen)

    menu, start = (st.multiselect, shown) if several else (st.selectbox, options.index(shown[0]) if shown else None)
    menu(  # type: ignore[operator]
        "Label",
        options,
        start,
        key=key,
        on_change=save,
        placeholder="Pick or type a class" if classes else "Type a class",
        accept_new_options=True,
        label_visibility="collapsed",
    )


def _skip(session: Session, path: Path) -> None:
    session.do(session.labeller.skip, path)
    session.refresh()


@st.cache_data(max_entries=200, show_spinner=False)
def _picture(path: Path) -> bytes:
    photo, file = open_photo(path, at_least=_SIDE), io.BytesIO()
    photo.thumbnail((_SIDE, _SIDE))
    photo.save(file, "JPEG", quality=85)
    return file.getvalue()
