"""Tells the user how their data was read."""

from collections import Counter

from ..support.wording import counted
from .photo_set import SPLITS, PhotoSet, printable

_ALL_UP_TO = 12
_AT_EACH_END = 4


def describe(photos: PhotoSet) -> list[str]:
    """Lines on the source of the labels, the classes, the splits so far, and the files that are not used."""
    lines = [*photos.reading, _classes(photos)]
    if photos.multi_label:
        several = sum(len(photo.labels) > 1 for photo in photos.photos)
        none = sum(not photo.labels for photo in photos.photos)
        lines.append(f"Photos with several labels: {several:,}. Photos to which no label applies: {none:,}.")
    sizes = Counter(photo.split for photo in photos.photos)
    if parts := [f"{split} {sizes[split]:,}" for split in SPLITS if sizes[split]]:
        if sizes[None]:
            parts.append(f"not yet split {sizes[None]:,}")
        lines.append(f"Split sizes: {', '.join(parts)}.")
    if photos.passed_over:
        kinds = Counter(photos.passed_over)
        lines.append(f"Passed over {counted(kinds.total(), 'file')}: {_with_counts(kinds.most_common())}.")
    if photos.unlabelled:
        lines.append(f'Unlabelled: {counted(len(photos.unlabelled), "photo")}, such as "{photos.unlabelled[0]}".')
    return [printable(line) for line in lines]


def _classes(photos: PhotoSet) -> str:
    counts = Counter(label for photo in photos.photos for label in photo.labels)
    classes = [(name, counts[name]) for name in photos.classes]
    noun = "class" if len(classes) == 1 else "classes"
    start = f"{counted(len(photos.photos), 'photo')} in {len(classes):,} {noun}"
    if len(classes) <= _ALL_UP_TO:
        return f"{start}: {_with_counts(classes)}."
    classes.sort(key=lambda item: -item[1])
    largest, smallest = classes[:_AT_EACH_END], classes[-_AT_EACH_END:]
    return f"{start}. Largest: {_with_counts(largest)}. Smallest: {_with_counts(smallest)}."


def _with_counts(items: list[tuple[str, int]]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in items)
