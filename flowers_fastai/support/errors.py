"""Errors whose message is meant for the user: the thing, the cause and the way out."""

import difflib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class FlowersError(Exception):
    """Some input could not be used."""


class UsageError(FlowersError):
    """The call itself is wrong."""


class PhotoError(FlowersError):
    """A file or an array is not a readable photo."""

    def about(self, photo: object) -> PhotoError:
        """The same error with the file's name, where there is one."""
        return PhotoError(f'"{photo}": {self}') if isinstance(photo, str | os.PathLike) else self


class OutOfMemory(FlowersError, MemoryError):
    """The machine ran out of memory, which is no fault of the data or of a trial."""

    def __init__(self) -> None:
        super().__init__(
            "Out of memory. Run the command again with a lower --batch-size or --memory-gb; finished stages are kept."
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Torch's allocators raise a RuntimeError, which only its text tells from others."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "cannot allocate memory", "bad_alloc")
    by_text = isinstance(error, RuntimeError | OSError) and any(phrase in str(error).lower() for phrase in phrases)
    return by_text or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


@contextmanager
def plain_out_of_memory() -> Iterator[None]:
    """Turns any library's way of saying so into `OutOfMemory`."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) and not isinstance(error, OutOfMemory):
            raise OutOfMemory from error
        raise


def named[T](read: Callable[[Any], T], photo: object) -> T:
    """`read(photo)`, with the file's name in a `PhotoError`."""
    try:
        return read(photo)
    except PhotoError as error:
        raise error.about(photo) from None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or nothing when none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
