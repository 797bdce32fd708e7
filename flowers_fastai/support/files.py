"""Writing files so that a reader finds the old content or the new, never a part."""

import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO

PARTIAL_FILES = f".{'[0-9a-f]' * 32}.flowers-partial"
"""The pattern of files that are still being written."""
PATIENCE_SECONDS = 60.0


@contextmanager
def replacing(path: Path, *, durable: bool = True, patient: bool = True) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` when the block ends well.

    A durable file also survives a power cut; caches check their content instead.
    A patient writer waits for a program that holds the old file open.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.flowers-partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        when_free(lambda: partial.replace(path), PATIENCE_SECONDS if patient and durable else 0)
    except BaseException as error:
        if partial.exists():
            partial.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise


def write_file(path: Path, content: bytes | str, *, durable: bool = True, patient: bool = True) -> None:
    """Writes a whole file through `replacing`. Text is UTF-8."""
    with replacing(path, durable=durable, patient=patient) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def when_free[T](change: Callable[[], T], seconds: float) -> T:
    """Tries again for a while: Windows refuses to replace or delete a file that another program has open."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return change()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.2)


def remove_files(files: Iterable[Path], prune_below: Path) -> None:
    """Deletes the files, and then those of their folders below `prune_below` that this has left empty."""
    folders = set()
    for file in files:
        file.unlink(missing_ok=True)
        folders.add(file.parent)
    above = {parent for folder in folders for parent in (folder, *folder.parents) if prune_below in parent.parents}
    for folder in sorted(above, reverse=True):
        with suppress(OSError):  # It holds something else.
            folder.rmdir()


def is_inside(name: str) -> bool:
    """Whether a relative name stays below its folder, on every system."""
    path = PurePosixPath(name.replace("\\", "/"))
    return not (path.is_absolute() or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts))


def sha256_of(path: str | Path) -> str:
    """Of a file's bytes, in hex."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
