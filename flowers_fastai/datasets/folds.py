"""With few photos, none can be spared for a test. They are dealt into folds, so that each is tested once."""

from collections import Counter
from dataclasses import replace
from statistics import median

from ..settings.fields import Settings
from ..support.seeds import derive_seed
from .groups import connect, equal_pairs
from .holding_out import labels_of
from .photo_set import PhotoSet
from .scan import Scan

FOLDS = 5
FEW_PHOTOS = 500
_FEW_A_CLASS, _MOST_PHOTOS = 10, 5000


def fold_photos(scanned: Scan, settings: Settings, few: int) -> PhotoSet | None:
    """Stratified, with related photos in one fold. None if the photos should be split, or cannot be folded.

    Photos are folded if there are under `few`, or if a typical class is too small to split.
    """
    data, photos = scanned.readable, scanned.readable.photos
    asks_for_splits = any(
        getattr(settings, name) != Settings.model_fields[name].default
        for name in ("valid_fraction", "test_fraction", "valid_as_test", "fraction", "group_similar")
    )
    if asks_for_splits or len(data.classes) < 2 or any(photo.split in ("valid", "test") for photo in photos):
        return None
    groups = connect(len(photos), scanned.copies + scanned.similar + equal_pairs(photo.group for photo in photos))
    in_groups = Counter(label for group in groups for label in {x for i in group for x in photos[i].labels})
    is_few = len(groups) < few or median(in_groups.values()) < _FEW_A_CLASS
    if not is_few or len(photos) > _MOST_PHOTOS or median(in_groups.values()) < 2 or len(groups) < 4:
        return None

    folds, held = [0] * len(photos), [Counter[object]() for _ in range(min(FOLDS, len(groups)))]
    groups.sort(key=lambda group: (-len(group), derive_seed(settings.seed, min(photos[i].sha256 for i in group))))
    for group in groups:
        labels = Counter(label for i in group for label in labels_of(photos[i]))
        fold = min(range(len(held)), key=lambda f: (sum(held[f][label] for label in labels), held[f].total()))
        held[fold].update(labels)
        for i in group:
            folds[i] = fold
    reading = (
        f"There are few photos, so all are trained on, and each is tested once by {len(held)}-fold cross-validation."
    )
    notes = []
    if alone := [name for name in data.classes if in_groups[name] == 1]:
        notes = [f"These classes have one distinct photo, which the test counts as a mistake: {', '.join(alone[:10])}."]
    training = [replace(photo, split="train") for photo in photos]
    return replace(data, photos=training, folds=folds, reading=[*data.reading, reading], notes=data.notes + notes)
