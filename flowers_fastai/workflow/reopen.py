"""Finds a run's photos again, to export from it or to join its search."""

from dataclasses import replace
from pathlib import Path

from ..datasets.archives import ARCHIVE_SUFFIXES
from ..datasets.photo_set import PhotoSet
from ..datasets.sources import find_photos
from ..photos.pixel_store import content_hash
from ..runs.folder import RunFolder
from ..support.errors import FlowersError, PhotoError
from ..support.parallel import thread_map
from ..support.wording import counted


def photos_of_run(folder: RunFolder, data: str | None = None, data_dir: Path | None = None) -> PhotoSet:
    """Matched by content, where they were or else in `data`, so a moved set is found and a changed one refused."""
    saved = folder.photos()
    places = _by_hash(saved)
    settings = folder.settings()
    is_rebuilt = settings.data == "demo" or settings.data.lower().endswith(ARCHIVE_SUFFIXES)
    if data or data_dir or (is_rebuilt and any(photo.sha256 not in places for photo in saved.photos)):
        settings = settings.model_copy(update={"data_dir": data_dir or settings.data_dir})
        places = _by_hash(find_photos(data or settings.data, settings))
    if lost := [photo for photo in saved.photos if photo.sha256 not in places]:
        raise FlowersError(
            f'"{folder.path}" has {counted(len(lost), "photo")} missing or changed, such as "{lost[0].path}". '
            "Say where the same data is now with --data or --data-dir."
        )
    return replace(saved, photos=[replace(photo, path=places[photo.sha256]) for photo in saved.photos])


def _by_hash(photos: PhotoSet) -> dict[str, Path]:
    def digest(path: Path) -> str:
        try:
            return content_hash(path)
        except PhotoError:
            return ""

    paths = [photo.path for photo in photos.photos]
    return dict(zip(thread_map(digest, paths), paths, strict=True))
