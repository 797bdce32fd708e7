"""Errors whose message is meant for the user: the thing, the cause and the way out."""

import difflib
import os
from collections.abc import Iterable


class FlowersError(Exception):
    """Some input could not be used."""


class UsageError(FlowersError):
    """The call itself is wrong."""


class PhotoError(FlowersError):
    """A file or an array is not a readable photo."""

    def about(self, photo: object) -> "PhotoError":
        """The same error with the file's name, where there is one."""
        return PhotoError(f'"{photo}": {self}') if isinstance(photo, str | os.PathLike) else self


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or nothing when none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
