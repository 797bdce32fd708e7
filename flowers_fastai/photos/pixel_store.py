"""Decodes each photo once. Entries are keyed by content and checksummed, so none can be stale or damaged unseen."""

import hashlib
import os
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL

from ..support.errors import PhotoError
from ..support.files import sha256_of, write_file
from .cache import PIXELS_HEADER, cache_dir, room_under
from .decoding import Pixels

_FORMAT = 3  # Raise when the same file and form would give other pixels.


def content_hash(path: str | os.PathLike[str]) -> str:
    """The file's SHA-256, read again only when the file has changed."""
    try:
        status = os.stat(path)
        return _hash(os.fspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise PhotoError(error.strerror) from None


@lru_cache(maxsize=2**20)
def _hash(path: str, *identity: int) -> str:
    return sha256_of(path)


def _key(path: Path, form: str) -> str:
    return hashlib.sha256(f"{_FORMAT} {PIL.__version__} {form} {content_hash(path)}".encode()).hexdigest()[:32]


def _checksum(key: str, pixels: Pixels) -> int:
    return zlib.crc32(np.ascontiguousarray(pixels).data, zlib.crc32(f"{key} {pixels.shape}".encode()))


class PixelStore:
    """One file per photo and form. Any number of threads and processes may share it."""

    def __init__(self, cap_gb: float = 20.0) -> None:
        self._folder, self._room = cache_dir("pixels"), room_under(int(cap_gb * 1e9))
        self._asked: dict[tuple[Path, str], str] = {}

    def get(self, path: Path, form: str, make: Callable[[Path], Pixels]) -> Pixels:
        """`make(path)`, where `form` says everything that `make` depends on."""
        if (pixels := self.find(path, form)) is None:
            self.put(path, form, pixels := make(path))
        return pixels

    def find(self, path: Path, form: str) -> Pixels | None:
        """None if it is not stored, or is damaged."""
        key = self._asked[path, form] = _key(path, form)
        with suppress(OSError, ValueError, struct.error):
            stored = self._entry(key).read_bytes()
            checksum, height, width = PIXELS_HEADER.unpack_from(stored)
            pixels = np.frombuffer(stored, np.uint8, offset=PIXELS_HEADER.size).reshape(height, width, 3)
            if checksum == _checksum(key, pixels):
                self._asked.pop((path, form), None)
                return pixels
        return None

    def has(self, path: Path, form: str) -> bool:
        """Without reading the entry, which may yet prove damaged."""
        return self._entry(_key(path, form)).exists()

    def has_room(self, size: int) -> bool:
        """For that many more bytes."""
        return self._room.left > size

    def put(self, path: Path, form: str, pixels: Pixels) -> None:
        """Stores what `find` did not find, if there is room and the file has not changed since."""
        if self._asked.pop((path, form), None) == (key := _key(path, form)) and self.has_room(pixels.nbytes):
            self._room.left -= pixels.nbytes
            header = PIXELS_HEADER.pack(_checksum(key, pixels), *pixels.shape[:2])
            with suppress(OSError):
                write_file(self._entry(key), header + pixels.tobytes(), durable=False)

    def _entry(self, key: str) -> Path:
        return self._folder / key[:2] / key[2:]
