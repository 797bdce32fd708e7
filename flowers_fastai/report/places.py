"""Names photos by their path within the data, which tells them apart and shows no folder of this machine."""

import re
from contextlib import suppress
from itertools import takewhile

from ..datasets.photo_set import printable
from ..runs.folder import RunFolder
from ..support.errors import FlowersError


class DataPaths:
    """Works on text, since a run may have been made on a system with other separators."""

    def __init__(self, folder: RunFolder) -> None:
        self._root = ""
        with suppress(FlowersError):  # Without its list of photos, a run still gets a report.
            paths = [*(str(photo.path) for photo in folder.photos().photos), *folder.metrics.data.unreadable]
            shared, data = _shared_folder(paths), _slashed(f"{folder.settings().data}/")
            self._root = data if shared.startswith(data) else shared

    def within(self, path: object) -> str:
        """For a file outside the data, as after a move, its folder and its name."""
        text = _slashed(str(path))
        if self._root.strip("/") and text.startswith(self._root):
            return text.removeprefix(self._root)
        return "/".join(text.split("/")[-2:])

    def in_sentence(self, sentence: str) -> str:
        """Shortens each absolute path in quotes."""
        return re.sub(r'"((?:[A-Za-z]:)?[/\\][^"]*)"', lambda quoted: f'"{self.within(quoted[1])}"', sentence)


def file_name(path: object) -> str:
    """The last part of a path."""
    return _slashed(str(path)).rstrip("/").rpartition("/")[2]


def _shared_folder(paths: list[str]) -> str:
    levels = zip(*(_slashed(path).split("/")[:-1] for path in paths), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _slashed(path: str) -> str:
    return printable(path).replace("\\", "/")
