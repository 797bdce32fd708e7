"""The caches on disk: where they are, how large, and what leaves first."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

from .files import size_of

KINDS = ("pixels", "archives", "demo")
_IN_USE_SECONDS = 24 * 3600


def cache_dir(kind: str = "") -> Path:
    return Path(os.environ.get("FLOWERS_CACHE") or platformdirs.user_cache_dir("flowers_fastai")) / kind


def cache_sizes() -> dict[str, int]:
    return {kind: size_of(cache_dir(kind)) for kind in KINDS}


def clear_caches() -> None:
    for kind in KINDS:
        if cache_dir(kind).exists():
            shutil.rmtree(cache_dir(kind))


def make_room(cap: int) -> int:
    """Drops the oldest entries once the caches near their cap, and returns the bytes that may be added."""
    entries: list[tuple[float, int, Path]] = []
    for path in (*cache_dir("pixels").glob("*/*"), *cache_dir("archives").glob("*")):
        with suppress(FileNotFoundError):  # Another run may be trimming too.
            status = path.stat()
            entries.append((status.st_mtime, size_of(path) if path.is_dir() else status.st_size, path))
    used = sum(size for _, size, _ in entries)
    for written, size, path in sorted(entries):
        if used <= 0.8 * cap:
            break
        if not path.is_dir():
            path.unlink(missing_ok=True)
        elif time.time() - written > _IN_USE_SECONDS:
            shutil.rmtree(path, ignore_errors=True)
        else:
            continue  # A run may be reading this archive's photos.
        used -= size
    return cap - used
