"""Makes the splits that the data lacks: stratified, seeded, and with related photos on one side."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ..settings.fields import Settings
from ..support.errors import FlowersError, UsageError
from ..support.seeds import derive_seed
from .duplicates import connect, equal_pairs
from .photo_set import SPLITS, Photo, PhotoSet, Split
from .scan import Scan

MIN_TO_SPLIT = 5
_HELD_OUT: tuple[Split, ...] = ("test", "valid")


def split_photos(scanned: Scan, settings: Settings, earlier: Mapping[str, Split] | None = None) -> PhotoSet:
    """Gives every photo a split. `earlier` holds, by content hash, the splits that must not change."""
    photos, earlier = scanned.readable.photos, earlier or {}
    if len(scanned.readable.classes) < 2:
        raise FlowersError(f'"{scanned.readable.name}" has one class, "{photos[0].label}". A classifier needs two.')
    given = _given_splits(photos, settings.valid_as_test)
    missing = [split for split in _HELD_OUT if split not in given]
    splits = [earlier.get(photo.sha256, split) for photo, split in zip(photos, given, strict=True)]
    related = scanned.copies + equal_pairs(photo.group for photo in photos)
    groups = connect(len(photos), related + (scanned.similar if settings.group_similar else []))

    free = []
    for group in groups:
        movable = [i for i in group if given[i] in (None, "train") and photos[i].sha256 not in earlier]
        sides = {splits[i] for i in group if i not in movable}
        for i in movable:
            # A photo joins its relatives, unless the user put it in the training split.
            joins = (given[i] is None or any(photos[j].sha256 in earlier for j in group)) and sides
            splits[i] = next(side for side in SPLITS if side in sides) if joins else "train"
        if not sides:
            free.append(group)
    free.sort(key=lambda group: derive_seed(settings.seed, min(photos[i].sha256 for i in group)))

    pool = Counter(photo.label for photo, split in zip(photos, given, strict=True) if split in (None, "train"))
    for side in missing:
        share = settings.test_fraction if side == "test" else settings.valid_fraction
        quota = {label: max(1, round(share * count)) for label, count in pool.items() if count >= MIN_TO_SPLIT}
        free = _hold_out(side, quota, free, [photo.label for photo in photos], splits)

    result = [replace(photo, split=split) for photo, split in zip(photos, splits, strict=True)]
    for side in SPLITS:
        if side not in splits:
            raise FlowersError(_why_empty(scanned.readable.name, side))
    return replace(scanned.readable, photos=_thin(result, settings.fraction, settings.seed))


def _given_splits(photos: list[Photo], valid_as_test: bool) -> list[Split | None]:
    given = [photo.split for photo in photos]
    if not valid_as_test:
        return given
    if "valid" not in given or "test" in given:
        raise UsageError("valid_as_test needs data with validation photos and no test photos.")
    return ["test" if split == "valid" else split for split in given]


def _hold_out(
    side: Split, quota: dict[str, int], free: list[list[int]], labels: list[str], splits: list[Split | None]
) -> list[list[int]]:
    """Moves groups to `side` while that brings it nearer its quota, and returns those that stay."""
    held = Counter(label for label, split in zip(labels, splits, strict=True) if split == side)
    training = Counter(label for label, split in zip(labels, splits, strict=True) if split == "train")
    # Groups may all be larger than the quota; a class then gets its smallest rather than none.
    for lenient in (False, True):
        left = []
        for group in sorted(free, key=len) if lenient else free:
            counts = Counter(labels[i] for i in group)
            gain = sum(n * (2 * (quota.get(label, 0) - held[label]) - n) for label, n in counts.items())
            wanted = any(label in quota and not held[label] for label in counts) if lenient else gain > 0
            if wanted and all(training[label] >= (2 * n if lenient else n + 1) for label, n in counts.items()):
                held.update(counts)
                training.subtract(counts)
                for i in group:
                    splits[i] = side
            else:
                left.append(group)
        staying = {group[0] for group in left}
        free = [group for group in free if group[0] in staying]
    return free


def _thin(photos: list[Photo], fraction: float, seed: int) -> list[Photo]:
    """Keeps a share of each class in each split. A larger share holds every smaller one."""
    if fraction == 1:
        return photos
    cells: dict[tuple[str, Split | None], list[int]] = defaultdict(list)
    for i in sorted(range(len(photos)), key=lambda i: derive_seed("fraction", seed, photos[i].sha256)):
        cells[photos[i].label, photos[i].split].append(i)
    return [
        photos[i] for i in sorted(i for cell in cells.values() for i in cell[: max(1, round(fraction * len(cell)))])
    ]


def _why_empty(name: str, side: Split) -> str:
    if side == "train":
        return f'"{name}" has no training photos.'
    return (
        f'"{name}" has too few distinct photos for a {"test" if side == "test" else "validation"} split: a class '
        f"needs {MIN_TO_SPLIT}, and copies, near-duplicates and groups stay together. Add photos, or, if "
        "different photos look nearly alike, set group_similar to false."
    )
