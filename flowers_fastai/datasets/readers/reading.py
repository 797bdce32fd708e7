"""What a reader found, and the last steps that every reading shares."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...photos.finding import PHOTO
from ...support.errors import FlowersError
from ..photo_set import Photo, PhotoSet
from .listing import Listing
from .names import quoted, split_named


@dataclass
class Reading:
    """One way to label the data. It fits the better, the more photos it labels."""

    photos: list[Photo]
    sentences: list[str]
    multi_label: bool = False
    tables: list[Path] = field(default_factory=list)
    """The files that gave the labels."""
    blank: list[Path] = field(default_factory=list)
    """Photos that a table names without a label."""
    is_declared: bool = True
    """False when the labels come from a column that nothing but its values marks as labels."""
    is_exact: bool = False
    """The labels are a run's own, and need no tidying."""
    was_asked_for: bool = False
    """`flowers label` chose the photos."""

    def labels(self) -> set[str]:
        """Every label, as `spelling_key` gives it."""
        return {spelling_key(label) for label in {label for photo in self.photos for label in photo.labels}}


def spelling_key(label: str) -> str:
    """Equal for labels that differ only in case, in invisible characters, or as 1 and 1.0 do."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(_visible(label).casefold().split()))


def split_by_folders(reading: Reading, root: Path) -> Reading:
    """Where no split is given and most photos lie in the folder of one, those folders give the splits."""
    if any(photo.split for photo in reading.photos):
        return reading
    names = {}
    for folder in {photo.path.parent for photo in reading.photos}:
        inside = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
        names[folder] = next(filter(split_named, inside), "")
    # Classes such as "test_tube" and "train_station" would each be a split of their own.
    if all(spelling_key(names[photo.path.parent]) in ("", spelling_key(photo.label)) for photo in reading.photos):
        return reading
    outside = sum(not names[photo.path.parent] for photo in reading.photos)
    if 4 * outside > len(reading.photos) or len(set(map(split_named, names.values())) - {None}) < 2:
        return reading
    photos = [replace(photo, split=split_named(names[photo.path.parent])) for photo in reading.photos]
    sentence = f"Splits: from the folders {quoted(sorted(filter(None, names.values())))}."
    return replace(reading, photos=photos, sentences=[*reading.sentences, sentence])


def to_photo_set(reading: Reading, listing: Listing) -> PhotoSet:
    """Merges spellings, checks the given splits, and accounts for every other file of the listing."""
    photos, sentences = reading.photos, list(reading.sentences)
    if not reading.is_exact:
        photos, merged = _merge_spellings(photos)
        sentences += merged
    splits = {photo.split for photo in photos}
    if splits <= {"valid", "test"}:
        photos = [
            replace(photo, split=None) if photo.split == "valid" or len(splits) == 1 else photo for photo in photos
        ]
        pool = "validation" if "valid" in splits else "test"
        sentences.append(f"There is no training split, so the {pool} photos count as not yet split.")
    elif splits == {None}:
        sentences.append("The data gives no splits.")
    _check_shared_classes(listing.name, photos)
    labelled = {photo.path for photo in photos}
    unlabelled = [path for path in dict.fromkeys(reading.blank + listing.of_kind(PHOTO)) if path not in labelled]
    return replace(
        PhotoSet.of(listing.name, photos),
        multi_label=reading.multi_label,
        reading=sentences,
        passed_over=listing.passed_over([*reading.tables, *labelled]),
        unlabelled=unlabelled,
        chosen_as_hard=reading.was_asked_for and 10 * len(unlabelled) > len(photos),
    )


def _visible(label: str) -> str:
    return "".join(character for character in label if unicodedata.category(character) != "Cf")


def _merge_spellings(photos: list[Photo]) -> tuple[list[Photo], list[str]]:
    """Keeps the spelling that is most common among the training photos, of those that hide no character."""
    training = Counter(label for photo in photos if photo.split in (None, "train") for label in photo.labels)
    spellings = defaultdict(list)
    for label in dict.fromkeys(label for photo in photos for label in photo.labels):
        spellings[spelling_key(label)].append(label)
    kept, merges = {}, []
    for alike in spellings.values():
        best = max(alike, key=lambda label: (label == _visible(label), training[label]))
        if others := [label for label in alike if label != best]:
            kept.update(dict.fromkeys(others, best))
            merges.append(f'{quoted(repr(label)[1:-1] for label in others)} as "{best}"')  # repr shows the invisible.
    if not merges:
        return photos, []
    photos = [
        replace(photo, labels=tuple(dict.fromkeys(kept.get(label, label) for label in photo.labels)))
        for photo in photos
    ]
    more = f"; and {len(merges) - 10:,} more classes" if len(merges) > 10 else ""
    return photos, [f"Spellings merged: {'; '.join(merges[:10])}{more}."]


def _check_shared_classes(name: str, photos: list[Photo]) -> None:
    training = {label for photo in photos if photo.split in (None, "train") for label in photo.labels}
    for split, word in (("valid", "validation"), ("test", "test")):
        held_out = {label for photo in photos if photo.split == split for label in photo.labels}
        if held_out and held_out.isdisjoint(training):
            raise FlowersError(
                f'The {word} split of "{name}" shares no class with training: it has {quoted(sorted(held_out))}, and '
                f"training has {quoted(sorted(training))}. Name the classes alike, or, if these photos have no labels, "
                'move them to a folder "unlabelled".'
            )
