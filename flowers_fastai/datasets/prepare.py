"""From what the user named to photos that are ready to train on."""

from dataclasses import replace

from ..photos.pixel_store import PixelStore
from ..settings.fields import Settings
from .audit import find_problems, summarise
from .folds import fold_photos
from .photo_set import PhotoSet, Split
from .scan import scan
from .seen import SeenPhotos
from .sources import DataSource, find_photos
from .splits import split_photos

_NAMED = 10


def prepare_photos(
    data: DataSource, settings: Settings, earlier: SeenPhotos | None = None, fold_under: int | None = None
) -> PhotoSet:
    """Finds, checks and splits the photos of `data`. The result's `notes` and `caveat` say what is amiss.

    The photos that `earlier` knows, and their near-duplicates, keep their side, whatever split the data gives them.
    With `fold_under`, fewer photos than that, or very small classes, get folds for cross-validation in place of splits.
    """
    scanned = scan(find_photos(data, settings), PixelStore(settings.cache_gb))
    if fold_under is not None and not earlier and (folded := fold_photos(scanned, settings, fold_under)):
        return replace(
            folded, notes=folded.notes + summarise([f for f in find_problems(scanned) if f.kind != "tiny_class"])
        )
    hashes = [photo.sha256 for photo in scanned.readable.photos]
    photos = split_photos(scanned, settings, earlier.recognise(hashes, scanned.signatures) if earlier else ())
    absent = _note_absent(photos, "train", "Never trained on") + _note_absent(photos, "test", "Not evaluated")
    moved = _note_moved(scanned.readable, photos, settings.valid_as_test) if earlier else []
    return replace(photos, notes=photos.notes + summarise(find_problems(scanned)) + moved + absent)


def _note_absent(photos: PhotoSet, split: Split, consequence: str) -> list[str]:
    present = {label for photo in photos.photos for label in photo.labels}
    absent = sorted(present - {label for photo in photos.split(split) for label in photo.labels})
    more = f" and {len(absent) - _NAMED} more" if len(absent) > _NAMED else ""
    return [f"{consequence}, for lack of {split} photos: {', '.join(absent[:_NAMED])}{more}."] if absent else []


def _note_moved(found: PhotoSet, photos: PhotoSet, valid_as_test: bool) -> list[str]:
    """Says how many photos an earlier run has kept from the validation or test split that the data gives them."""
    given = {p.path: "test" if valid_as_test else p.split for p in found.photos if p.split in ("valid", "test")}
    moved = sum(given.get(photo.path, photo.split) != photo.split for photo in photos.photos)
    if not moved:
        return []
    return [f"The earlier run's splits overrule the data's for {moved:,} of its validation and test photos."]
