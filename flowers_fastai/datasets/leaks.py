"""Counts the held-out photos that the model has as good as seen."""

from collections.abc import Mapping, Sequence

from .groups import Pair, equal_pairs, group_numbers
from .photo_set import SPLITS, Split
from .scan import Scan
from .seen import Recognised

SPLIT_WORDS: dict[Split, str] = {"train": "training", "valid": "validation", "test": "test"}


def describe_leak(side: Split, scanned: Scan, splits: Mapping[int, Split], earlier: Sequence[Recognised]) -> str | None:
    """One sentence on the photos of `side` with a relative on a side that is used before it, or None if there are none.

    `splits` holds the side of each photo that is used, by its position in the scan. Validation counts against the
    test, since it chooses the model and a refit trains on it.
    """
    duplicates = scanned.copies + scanned.similar
    related = duplicates + equal_pairs(photo.group for photo in scanned.readable.photos)
    used_before = SPLITS[: SPLITS.index(side)]

    def count(pairs: list[Pair], sources: Sequence[Split]) -> int:
        groups = group_numbers(len(earlier), pairs)
        exposed = {groups[i] for i, split in splits.items() if split in sources}
        exposed |= {groups[i] for i, photo in enumerate(earlier) if photo.similar in sources}
        return sum(groups[i] in exposed for i, split in splits.items() if split == side)

    if not (leaked := count(related, used_before)):
        return None
    total = sum(split == side for split in splits.values())
    verb = "has" if leaked == 1 else "have"
    only_duplicates = count(duplicates, used_before) == leaked
    relative = "a copy or a near-duplicate" if only_duplicates else "a copy, a near-duplicate or a group member"
    source = "training" if count(related, ["train"]) == leaked else "training or validation"
    figure = "the figure" if side == "test" else "validation figures"
    return (
        f"{leaked:,} of the {total:,} {SPLIT_WORDS[side]} photos {verb} {relative} among the {source} photos, "
        f"so {figure} may flatter."
    )
