"""Decodes each photo once. Entries are keyed by content and checksummed, so none can be stale or damaged unseen."""

import hashlib
import os
import shutil
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL

from .cache import cache_dir, make_room
from .errors import PhotoError
from .files import write_file
from .photos import Pixels

_FORMAT = 1  # Raise when the same file and form would give other pixels.
_SHAPE, _CHECKSUM = struct.Struct("<II"), struct.Struct("<I")


def content_hash(path: str | os.PathLike[str]) -> str:
    """The file's SHA-256, read again only when the file has changed."""
    try:
        status = os.stat(path)
        return _hash(os.fspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise PhotoError(error.strerror) from None


@lru_cache(maxsize=2**20)
def _hash(path: str, *identity: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class PixelStore:
    """One file per photo and form. Any number of threads and processes may share it."""

    def __init__(self, cap_gb: float = 20.0) -> None:
        self._folder, self._room = cache_dir("pixels"), 0
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            # The run needs the disk more than the cache does.
            self._room = min(make_room(int(cap_gb * 1e9)), shutil.disk_usage(self._folder).free // 2 - 10**9)

    def get(self, path: Path, form: str, make: Callable[[Path], Pixels]) -> Pixels:
        """`make(path)`, where `form` says everything that `make` depends on."""
        digest = content_hash(path)
        key = hashlib.sha256(f"{_FORMAT} {PIL.__version__} {form} {digest}".encode()).hexdigest()[:32]
        entry, salt = self._folder / key[:2] / key[2:], zlib.crc32(key.encode())
        with suppress(OSError, struct.error):
            stored = memoryview(entry.read_bytes())
            body = stored[_CHECKSUM.size :]
            if _CHECKSUM.unpack_from(stored) == (zlib.crc32(body, salt),):
                return np.frombuffer(body, np.uint8, offset=_SHAPE.size).reshape(*_SHAPE.unpack_from(body), 3)
        pixels = make(path)
        if self._room > pixels.nbytes and content_hash(path) == digest:
            self._room -= pixels.nbytes
            content = _SHAPE.pack(*pixels.shape[:2]) + pixels.tobytes()
            with suppress(OSError):
                write_file(entry, _CHECKSUM.pack(zlib.crc32(content, salt)) + content, durable=False)
        return pixels
