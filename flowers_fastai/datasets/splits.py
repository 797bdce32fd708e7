"""Makes the splits that the data lacks: stratified, seeded, and with related photos on one side."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..settings.fields import Settings
from ..support.errors import FlowersError, UsageError
from ..support.seeds import derive_seed
from .groups import connect, equal_pairs, group_numbers
from .holding_out import MIN_TO_SPLIT, Group, HoldOut, labels_of, quotas
from .leaks import SPLIT_WORDS, describe_leak
from .photo_set import SPLITS, Photo, PhotoSet, Split
from .scan import Scan
from .seen import Recognised

_HELD_OUT: tuple[Split, ...] = ("test", "valid")


def split_photos(scanned: Scan, settings: Settings, earlier: Sequence[Recognised] = ()) -> PhotoSet:
    """Gives every photo a split, keeps `settings.fraction` of each, and says what was made and what leaks.

    `earlier` says, for each photo, where earlier runs had it. Raises `FlowersError` if a split would be empty.
    """
    data = scanned.readable
    _require_two_classes(data)
    earlier = earlier or [Recognised()] * len(data.photos)
    given = _given_splits(data.photos, settings.valid_as_test)
    missing = [side for side in _HELD_OUT if side not in given]

    splits = _choose_splits(scanned, given, earlier, missing, settings)
    for side in SPLITS:
        if side not in splits:
            raise FlowersError(_why_empty(data.name, side, any(photo != Recognised() for photo in earlier)))
    photos = [replace(photo, split=split) for photo, split in zip(data.photos, splits, strict=True)]
    kept = _thin(photos, settings.fraction, settings.seed)

    kept_splits = {i: splits[i] for i in kept}
    validation_leak = describe_leak("valid", scanned, kept_splits, earlier)
    return replace(
        data,
        photos=[photos[i] for i in kept],
        reading=data.reading + _describe_made(missing, settings) + _unused_shares(missing, settings),
        notes=data.notes + ([validation_leak] if validation_leak else []),
        caveat=describe_leak("test", scanned, kept_splits, earlier),
    )


def _require_two_classes(data: PhotoSet) -> None:
    if not data.classes:
        raise FlowersError(f'No readable photo in "{data.name}" has a label.')
    if len(data.classes) == 1:
        raise FlowersError(f'"{data.name}" has one class, "{data.classes[0]}". A classifier needs two.')


def _given_splits(photos: list[Photo], valid_as_test: bool) -> list[Split | None]:
    given = [photo.split for photo in photos]
    if not valid_as_test:
        return given
    if "valid" not in given or "test" in given:
        raise UsageError("valid_as_test needs data with validation photos and no test photos.")
    return ["test" if split == "valid" else split for split in given]


def _choose_splits(
    scanned: Scan, given: list[Split | None], earlier: Sequence[Recognised], missing: list[Split], settings: Settings
) -> list[Split]:
    photos, multi_label = scanned.readable.photos, scanned.readable.multi_label
    inseparable = scanned.copies + equal_pairs(photo.group for photo in photos)
    groups = connect(len(photos), inseparable + (scanned.similar if settings.group_similar else []))
    splits, free = _place_settled_groups(groups, given, earlier)
    # The order comes from the photos' contents, so renaming files changes no split.
    free.sort(key=lambda group: derive_seed(settings.seed, min(photos[i].sha256 for i in group)))

    pool = [photo for photo, split in zip(photos, given, strict=True) if split in (None, "train")]
    for number, side in enumerate(missing, start=1):
        hold_out = HoldOut(side, quotas(pool, _share(side, settings), multi_label), photos, splits, free)
        if multi_label:
            hold_out.take_rarest_first(sides_to_come=len(missing) - number)
        else:
            hold_out.take_in_order()
        hold_out.take_smallest_for_absent_labels()
        hold_out.part_groups_for_absent_labels(group_numbers(len(photos), inseparable))
        free = hold_out.still_free()
    return splits


def _place_settled_groups(
    groups: list[Group], given: list[Split | None], earlier: Sequence[Recognised]
) -> tuple[list[Split], list[Group]]:
    """Places the groups whose side an earlier run or the data has settled. The rest start in training, and are free."""
    splits: list[Split] = ["train"] * len(given)
    free = []
    for group in groups:
        if earlier_side := _safest(side for i in group for side in earlier[i]):
            for i in group:
                splits[i] = earlier[i].itself or earlier_side
        elif given_side := _safest(given[i] for i in group if given[i] in _HELD_OUT):
            for i in group:
                splits[i] = given[i] or given_side
        else:
            free.append(group)
    return splits, free


def _safest(sides: Iterable[Split | None]) -> Split | None:
    """The one of `sides` where a photo can flatter least: training, and then validation."""
    present = set(sides)
    return next((side for side in SPLITS if side in present), None)


def _share(side: Split, settings: Settings) -> float:
    return settings.test_fraction if side == "test" else settings.valid_fraction


def _thin(photos: list[Photo], fraction: float, seed: int) -> list[int]:
    """The positions of a share of each label in each split. A larger share holds every smaller one."""
    totals = Counter((label, photo.split) for photo in photos for label in labels_of(photo))
    # A photo is drawn for its rarest label. The first photo of every label is kept, so that none is lost.
    cells = [[(label, photo.split) for label in labels_of(photo)] for photo in photos]
    rarest = [min(own, key=totals.__getitem__) for own in cells]
    wanted = {cell: round(fraction * count) for cell, count in Counter(rarest).items()}
    kept, unseen = [], set(totals)
    for i in sorted(range(len(photos)), key=lambda i: derive_seed("fraction", seed, photos[i].sha256)):
        if wanted[rarest[i]] > 0 or unseen.intersection(cells[i]):
            kept.append(i)
        wanted[rarest[i]] -= 1
        unseen.difference_update(cells[i])
    return sorted(kept)


def _describe_made(made: list[Split], settings: Settings) -> list[str]:
    if not made:
        return []
    splits = " and ".join(f"a {SPLIT_WORDS[side]} split of {100 * _share(side, settings):g}%" for side in made[::-1])
    return [f"Made {splits} from the training photos, with seed {settings.seed}."]


def _unused_shares(made: list[Split], settings: Settings) -> list[str]:
    return [
        f"The data gives a {SPLIT_WORDS[side]} split, so --{side}-fraction does not apply."
        for side in _HELD_OUT
        if side not in made and _share(side, settings) != _share(side, Settings())
    ]


def _why_empty(name: str, side: Split, has_earlier_photos: bool) -> str:
    if side == "train":
        return f'"{name}" has no training photos.'
    earlier = " Photos of the earlier run, and their near-duplicates, keep their side." if has_earlier_photos else ""
    return (
        f'"{name}" has too few distinct photos for a {SPLIT_WORDS[side]} split: a class needs {MIN_TO_SPLIT}, and '
        f"copies and groups stay together.{earlier} Add photos."
    )
