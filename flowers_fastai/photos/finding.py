"""Which files under a folder are photos."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath

EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif"}
    | {".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm", ".jp2"}
)
_RUN_FILES = frozenset({"metrics.json", "splits.csv"})


def is_clutter(path: PurePath) -> bool:
    """What operating systems and tools leave beside photos."""
    return any(part.startswith(".") or part in ("__MACOSX", "@eaDir", "$RECYCLE.BIN") for part in path.parts)


def is_photo_name(path: PurePath) -> bool:
    return path.suffix.lower() in EXTENSIONS and not is_clutter(path)


def photos_under(folder: Path, _parents: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every photo below a folder, in a fixed order. Links are followed, but not in circles."""
    if (real := folder.resolve()) in _parents:
        return
    names = sorted(os.listdir(folder))
    if _parents and _RUN_FILES.issubset(names):  # After `flowers train .`, a run's charts lie among the photos.
        return
    for name in names:
        path = folder / name
        if path.is_dir():
            if not is_clutter(PurePath(name)):
                yield from photos_under(path, _parents | {real})
        elif is_photo_name(PurePath(name)):
            yield path
