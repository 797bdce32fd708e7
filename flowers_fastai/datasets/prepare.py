"""From what the user named to photos that are ready to train on."""

from collections.abc import Mapping
from dataclasses import replace

from ..photos.pixel_store import PixelStore
from ..settings.fields import Settings
from .audit import find_problems, summarise
from .photo_set import PhotoSet, Split
from .scan import scan
from .sources import DataSource, find_photos
from .splits import split_photos


def prepare_photos(data: DataSource, settings: Settings, earlier: Mapping[str, Split] | None = None) -> PhotoSet:
    scanned = scan(find_photos(data, settings), PixelStore(settings.cache_gb))
    photos = split_photos(scanned, settings, earlier)
    notes = photos.notes + summarise(find_problems(scanned))
    present = {photo.label for photo in photos.photos}
    for split, consequence in (("train", "Never trained on"), ("test", "Not evaluated")):
        absent = sorted(present - {photo.label for photo in photos.photos if photo.split == split})
        if absent:
            more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
            notes.append(f"{consequence}, for lack of {split} photos: {', '.join(absent[:10])}{more}.")
    return replace(photos, notes=notes)
