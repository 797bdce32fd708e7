"""Labelled photos, as every source gives them."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = ("train", "valid", "test")
SPLIT_NAMES: dict[str, Split] = {
    "train": "train", "training": "train",
    "val": "valid", "valid": "valid", "validation": "valid",
    "test": "test", "testing": "test",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Photo:
    """A labelled photo. It can be used wherever a path can."""

    path: Path
    labels: tuple[str, ...]
    """Exactly one, unless the set is `multi_label`."""
    split: Split | None = None
    group: str | None = None
    sha256: str = ""

    @property
    def label(self) -> str:
        """The labels as one text."""
        return "; ".join(self.labels)

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class PhotoSet:
    name: str
    photos: list[Photo]
    classes: list[str]
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, for each file that was left out."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about the data before trusting a figure."""
    multi_label: bool = False
    """A photo may have several labels, or none that applies."""
    reading: list[str] = field(default_factory=list)
    """Sentences that say where the labels and the splits came from."""
    passed_over: dict[str, int] = field(default_factory=dict)
    """How many files were not used, by kind."""
    unlabelled: list[Path] = field(default_factory=list)
    caveat: str | None = None
    """Why the test figure may flatter. It is shown beside that figure."""
    chosen_as_hard: bool = False
    """The labelled photos are the hard ones of a larger set, so a test on them errs low."""
    folds: list[int] = field(default_factory=list)
    """For cross-validation, each photo's fold. All photos are then training photos."""

    @classmethod
    def of(cls, name: str, photos: list[Photo], notes: Iterable[str] = ()) -> PhotoSet:
        return cls(
            name, photos, sorted({x for photo in photos for x in photo.labels}, key=natural_order), notes=list(notes)
        )

    def split(self, split: Split) -> list[Photo]:
        return [photo for photo in self.photos if photo.split == split]

    def counts(self, split: Split) -> list[int]:
        counted = Counter(label for photo in self.split(split) for label in photo.labels)
        return [counted[name] for name in self.classes]

    def fingerprint(self) -> str:
        """Equal for the same photos, labels and splits, wherever the files are."""
        rows = sorted((photo.sha256, photo.label, photo.split or "") for photo in self.photos)
        return hashlib.sha256(repr((self.classes, rows)).encode()).hexdigest()


def natural_order(text: str) -> tuple[list[int | str], str]:
    """Sorts 2 before 10."""
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"(\d+)", text))], text


def clean_label(text: str) -> str:
    """macOS spells accents in file names with two characters, and other systems with one."""
    return " ".join(unicodedata.normalize("NFC", printable(text)).replace("\0", "").split())


def printable(text: str) -> str:
    """A file name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()
