"""Takes a validation or test split out of the training photos, a share of each label, in whole groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from .photo_set import SPLITS, Photo, Split
from .similar.signatures import Indices

Group = list[int]
"""Positions of photos that belong on one side."""

MIN_TO_SPLIT = 5
NO_LABEL = ""
"""Photos to which no label applies get their shares as if this were theirs."""


def labels_of(photo: Photo) -> tuple[str, ...]:
    """The labels by which a photo is shared out."""
    return photo.labels or (NO_LABEL,)


def quotas(pool: Iterable[Photo], share: float, multi_label: bool) -> dict[str, int]:
    """How many photos of each label a split should get. A label with too few has no entry, and is only trained on."""
    fewest = len(SPLITS) if multi_label else MIN_TO_SPLIT
    counts = Counter(label for photo in pool for label in labels_of(photo))
    return {label: max(1, round(share * count)) for label, count in counts.items() if count >= fewest}


class HoldOut:
    """Fills one side, by changing entries of `splits` from "train" to `side`.

    `free` holds the groups that may move, in the order in which to try them.
    """

    def __init__(
        self, side: Split, quota: dict[str, int], photos: Sequence[Photo], splits: list[Split], free: list[Group]
    ) -> None:
        self._side, self._quota, self._splits, self._free = side, quota, splits, free
        self._labels = [labels_of(photo) for photo in photos]
        self._held = self._count(i for i, split in enumerate(splits) if split == side)
        self._training = self._count(i for i, split in enumerate(splits) if split == "train")

    def still_free(self) -> list[Group]:
        """What is left of the free groups, in their order."""
        left = ([i for i in group if self._splits[i] == "train"] for group in self._free)
        return [group for group in left if group]

    def take_in_order(self) -> None:
        """For one label a photo: takes each group that brings the side nearer to its quotas."""
        for group in self.still_free():
            counts = self._count(group)
            if sum(self._gain(label, n) for label, n in counts.items()) > 0 and self._can_spare(counts):
                self._take(group)

    def take_rarest_first(self, sides_to_come: int) -> None:
        """For several labels a photo: fills the quota of the rarest label first, while its few photos are free."""
        groups_with = defaultdict(list)
        for group in self.still_free():
            for label in self._count(group):
                groups_with[label].append(group)
        rarest_first = sorted(self._training, key=lambda label: (self._training[label], label))
        for label in rarest_first:
            for group in sorted(groups_with[label], key=self._preference):
                counts = self._count(group)
                is_wanted = self._splits[group[0]] == "train" and self._gain(label, counts[label]) > 0
                if is_wanted and self._can_spare(counts, sides_to_come):
                    self._take(group)

    def take_smallest_for_absent_labels(self) -> None:
        """Where all of a label's groups are larger than its quota, takes the smallest rather than none."""
        for group in sorted(self.still_free(), key=len):
            counts = self._count(group)
            is_wanted = any(label in self._quota and not self._held[label] for label in counts)
            if is_wanted and all(self._training[label] >= 2 * n for label, n in counts.items()):
                self._take(group)

    def part_groups_for_absent_labels(self, inseparable: Indices) -> None:
        """The last resort, for a label that is nearly all one chain of near-duplicates: takes the chain's end.

        Frames are listed in their order, so that end is the least like the rest. Photos with the same number in
        `inseparable` still stay together.
        """
        absent = {label for label, quota in self._quota.items() if self._held[label] < min(MIN_TO_SPLIT, quota / 4)}
        for group in sorted(self.still_free(), key=len, reverse=True):
            pieces = defaultdict(list)
            for i in reversed(group):
                pieces[inseparable[i]].append(i)
            if len(pieces) == 1:
                continue
            for piece in pieces.values():
                counts = self._count(piece)
                is_wanted = any(not self._held[x] or self._gain(x, counts[x]) > 0 for x in absent & counts.keys())
                if is_wanted and self._can_spare(counts):
                    self._take(piece)

    def _count(self, positions: Iterable[int]) -> Counter[str]:
        return Counter(label for i in positions for label in self._labels[i])

    def _gain(self, label: str, more: int) -> int:
        """By how much `more` photos would shrink the squared distance from the label's quota."""
        lacking = self._quota.get(label, 0) - self._held[label]
        return lacking**2 - (lacking - more) ** 2

    def _preference(self, group: Group) -> tuple[bool, int]:
        """Sorts groups that would overfill a label last, and those that bring the most scarce labels first."""
        counts = self._count(group)
        overfills = any(self._gain(label, n) < 0 for label, n in counts.items())
        return overfills, -sum(self._quota.get(label) == 1 for label in counts)

    def _can_spare(self, counts: Counter[str], sides_to_come: int = 0) -> bool:
        """Whether each label would keep a photo for training, and one for each side that is still to be filled."""
        return all(self._training[label] - n > sides_to_come for label, n in counts.items())

    def _take(self, group: Group) -> None:
        self._held.update(self._count(group))
        self._training.subtract(self._count(group))
        for i in group:
            self._splits[i] = self._side
