"""The caches on disk. Their folder may hold other files too, so only what is provably ours is counted or deleted."""

import json
import os
import re
import shutil
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

import platformdirs

from ..support.files import is_inside, remove_files, replacing

KINDS = ("pixels", "archives", "demo")
PIXELS_HEADER = struct.Struct("<III")
"""A pixel entry starts with its checksum, its height and its width."""
_PIXELS_NAME = re.compile(r"[0-9a-f]{2}/[0-9a-f]{30}")
_RECORD = ".flowers-cache-files"
_IN_USE_SECONDS, _RECOUNT_SECONDS = 24 * 3600, 600


def cache_dir(kind: str = "") -> Path:
    """Where the cache of one of the `KINDS` lies."""
    return Path(os.environ.get("FLOWERS_CACHE") or platformdirs.user_cache_dir("flowers_fastai")) / kind


class CacheFolder:
    """An unpacked archive or the demo set, with a record of the files that we wrote there."""

    def __init__(self, path: Path) -> None:
        self.path, self._record = path, path / _RECORD

    @contextmanager
    def writing(self, name: str | PurePosixPath) -> Iterator[BinaryIO]:
        """Opens a file below the folder. It is recorded first, so that a kill leaves none unrecorded."""
        self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self._record.open("a", encoding="ascii") as record:
            record.write(json.dumps(str(name)) + "\n")
        with replacing(self.path / name, durable=False) as file:
            yield file

    def files(self) -> set[Path]:
        """What we wrote there, the record included."""
        names = set()
        for line in self._record.read_bytes().splitlines():
            with suppress(ValueError):  # A kill may have cut a line short.
                names.add(json.loads(line))
        return {self._record, *(self.path / name for name in names if is_inside(name))}

    def last_written(self) -> float:
        return self._record.stat().st_mtime


class _Entry(NamedTuple):
    written: float
    size: int
    path: Path


def cache_sizes() -> dict[str, int]:
    """The bytes that each kind takes."""
    return {kind: sum(entry.size for entry in _entries(kind) if _is_ours(entry)) for kind in KINDS}


def clear_caches() -> None:
    """Deletes every entry of ours."""
    for kind in KINDS:
        for entry in list(_entries(kind)):
            _remove(entry)


@dataclass
class Room:
    """How many bytes the caches may still take, and how many when they were last counted."""

    left: int = 0
    counted: int = 0
    counted_at: float = 0.0


def room_under(cap: int) -> Room:
    """Counting a large cache takes seconds, so a process shares one count until it is old or half spent."""
    folder = cache_dir("pixels").absolute()
    room = _shared_room(folder, cap)
    is_old = time.monotonic() - room.counted_at > _RECOUNT_SECONDS
    if is_old or room.left <= room.counted / 2 or not os.path.isdir(folder):
        room.left = room.counted = 0
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            # The run needs the disk more than the cache does.
            room.left = room.counted = min(_make_room(cap), shutil.disk_usage(folder).free // 2 - 10**9)
        room.counted_at = time.monotonic()
    return room


@cache
def _shared_room(folder: Path, cap: int) -> Room:
    return Room()


def _make_room(cap: int) -> int:
    """Drops the oldest entries once the caches near their cap, and returns the bytes that may be added."""
    entries = sorted([*_entries("pixels"), *_entries("archives")])
    used = sum(entry.size for entry in entries)
    for entry in entries:
        if used <= 0.8 * cap:
            break
        # A run may be reading the photos of a recent archive.
        if not entry.path.is_dir() or time.time() - entry.written > _IN_USE_SECONDS:
            _remove(entry)
            used -= entry.size
    return cap - used


def _entries(kind: str) -> Iterator[_Entry]:
    root = cache_dir(kind)
    for path in root.glob({"pixels": "??/*", "archives": f"*/{_RECORD}", "demo": _RECORD}[kind]):
        with suppress(FileNotFoundError):  # Another run may be trimming too.
            if path.name == _RECORD:
                folder = CacheFolder(path.parent)
                size = sum(file.stat().st_size for file in folder.files() if file.is_file())
                yield _Entry(folder.last_written(), size, folder.path)
            elif _PIXELS_NAME.fullmatch(f"{path.parent.name}/{path.name}") and path.is_file():
                status = path.stat()
                yield _Entry(status.st_mtime, status.st_size, path)


def _is_ours(entry: _Entry) -> bool:
    """A folder has its record. Other programs name files by a hash too, so a pixel entry must match its header."""
    with suppress(OSError, struct.error):
        if entry.path.is_dir():
            return True
        with entry.path.open("rb") as file:
            _, height, width = PIXELS_HEADER.unpack(file.read(PIXELS_HEADER.size))
        return bool(entry.size == PIXELS_HEADER.size + 3 * height * width)
    return False


def _remove(entry: _Entry) -> None:
    with suppress(FileNotFoundError):
        if entry.path.is_dir():
            files = sorted(CacheFolder(entry.path).files(), key=lambda file: file.name == _RECORD)
            remove_files(files, prune_below=entry.path.parent)
        elif _is_ours(entry):
            entry.path.unlink()
