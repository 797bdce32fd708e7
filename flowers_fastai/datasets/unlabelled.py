"""The photos without labels that a student may learn from."""

import math
from dataclasses import replace
from pathlib import Path

from ..photos.finding import photos_under
from ..photos.pixel_store import PixelStore
from ..support.errors import UsageError
from ..support.wording import counted
from .photo_set import Photo, PhotoSet
from .scan import read_contents
from .seen import SeenPhotos

_MOST_PHOTOS = 20_000


def find_unlabelled(folder: Path) -> list[Path]:
    """Every photo below the folder of `--unlabelled`."""
    if not folder.is_dir():
        raise UsageError(f'--unlabelled takes a folder, and there is none at "{folder}".')
    if not (paths := list(photos_under(folder.absolute()))):
        raise UsageError(f'There is no photo in "{folder}", the folder of --unlabelled.')
    return paths


def with_safe_unlabelled(photos: PhotoSet, more: list[Path], store: PixelStore) -> PhotoSet:
    """Of its own unlabelled photos and `more`, it keeps those that are new and unlike any validation or test photo.

    Their order comes from their contents, so the first few are a fair sample. A note says what was left out.
    """
    if not (paths := list(dict.fromkeys([*photos.unlabelled, *more]))):
        return photos
    found = [Photo(path, ()) for path in paths[:: math.ceil(len(paths) / _MOST_PHOTOS)]]
    contents, labelled = read_contents(found, store), {photo.sha256 for photo in photos.split("train")}
    distinct = {contents.hashes[i]: found[i] for i in contents.readable}
    new = [distinct[sha256] for sha256 in sorted(distinct.keys() - labelled)]
    held_out = SeenPhotos.of(replace(photos, photos=photos.split("valid") + photos.split("test")), store)
    safe = [photo.path for photo, side in zip(new, held_out.splits_of(new, store), strict=True) if not side]
    left_out = {
        "like a validation or test photo": len(new) - len(safe),
        "that the data has already": len(contents.readable) - len(new),
        "unreadable": len(contents.failures),
        "for which there would be no time": len(paths) - len(found),
    }
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
    notes = [f"Of {counted(len(paths), 'unlabelled photo')}, a student leaves out {reasons}."] if reasons else []
    return replace(photos, unlabelled=safe, notes=photos.notes + notes)
