"""Finds the photo that a table's cell names: by its path, or else by its name or stem."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from ...photos.finding import PHOTO, kind_of
from ...support.errors import did_you_mean
from .names import quoted, split_named
from .sheets import PHOTO_SUFFIX

URL = re.compile(r"(https?|s3|gs|ftp)://", re.IGNORECASE)
_SUFFIX = re.compile(f"{PHOTO_SUFFIX}$")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


class PhotoIndex:
    """The photos of a folder by name. `list_photos` is called only once a path alone has found nothing."""

    def __init__(self, list_photos: Callable[[], Iterable[Path]]) -> None:
        self._list_photos = list_photos

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self._list_photos():
            name = _key(path.name)
            for key in {name, _SUFFIX.sub("", name)}:
                index[key].append(path)
        return dict(index)

    def find(self, cell: str, folder: Path, hints: Sequence[str] = ()) -> list[Path]:
        """The photos that `cell` may mean, in a table that lies in `folder`.

        Among photos of one name, those in a folder that one of the `hints` names are preferred.
        """
        if path := at_path(cell, folder):
            return [path]
        written = cell.replace("\\", "/")
        if URL.match(written):
            written = unquote(re.sub(r"\?(?!d=).*", "", written))  # Label Studio gives the path as "?d=".
        *folders, name = _key(written).split("/")
        spellings = (name, unquote(name), _UPLOAD_PREFIX.sub("", name), _SUFFIX.sub("", name))
        found = next((self._by_name[key] for key in spellings if key in self._by_name), [])
        if found and folders and os.path.isdir(beside := os.path.join(folder, os.path.dirname(written))):
            # The folder is there and lacks the photo, so a namesake elsewhere is another photo.
            found = [path for path in found if path.is_relative_to(os.path.normpath(beside))]
        for depth, part in enumerate(reversed(folders), 2):
            if len(found) > 1:
                found = [path for path in found if _key("".join(path.parts[-depth:][:1])) == part] or found
        if len(found) > 1:
            found = [path for path in found if path.is_relative_to(folder)] or found
        for hint in hints:
            if len(found) > 1:
                found = [path for path in found if _lies_in(path, hint, folder)] or found
        return found


def at_path(cell: str, folder: Path) -> Path | None:
    """The photo at a path with either kind of slash, relative to `folder`."""
    written = cell.replace("\\", "/")
    for spelling in dict.fromkeys((written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD")))):
        place = os.path.join(folder, spelling)
        if os.path.isfile(place):
            # ".." is left to the system, which follows links on the way.
            path = Path(place).parent.resolve() / Path(place).name if ".." in spelling.split("/") else Path(place)
            return path if kind_of(path) == PHOTO else None
    return None


def why_not_found(cell: str, folder: Path, found: list[Path]) -> str:
    """The cause and the way out, for a cell that gave no photo or several."""
    if found:
        places = quoted(Path(os.path.relpath(path, folder)).as_posix() for path in found)
        return f'"{cell}" could be {places}. Write its folder before the name.'
    if URL.match(cell):
        return f'"{cell}" is a URL. Download the photos first, into the folder of the table.'
    written = cell.replace("\\", "/")
    inside = Path(written).parent
    if os.path.isfile(folder / written):
        return f'"{cell}" is not in a photo format that can be read. Convert it to JPEG, or delete the row.'
    beside = (
        [(inside / name).as_posix() for name in os.listdir(folder / inside)] if os.path.isdir(folder / inside) else []
    )
    return f'no photo at "{cell}".{did_you_mean(written, beside) or " Add the photo, or delete the row."}'


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _lies_in(path: Path, hint: str, folder: Path) -> bool:
    shared = next(parent for parent in (folder, *folder.parents) if path.is_relative_to(parent))
    above = path.relative_to(shared).parts[:-1]
    split = split_named(hint)
    return any(_key(name) == _key(hint) or (split and split_named(name) == split) for name in above)
