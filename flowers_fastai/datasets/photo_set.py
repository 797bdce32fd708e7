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
    path: Path
    label: str
    split: Split | None = None
    group: str | None = None
    sha256: str = ""


@dataclass(frozen=True)
class PhotoSet:
    name: str
    photos: list[Photo]
    classes: list[str]
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, for each file that was left out."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about the data before trusting a figure."""

    @classmethod
    def of(cls, name: str, photos: list[Photo], notes: Iterable[str] = ()) -> "PhotoSet":
        return cls(name, photos, sorted({photo.label for photo in photos}, key=natural_order), notes=list(notes))

    def split(self, split: Split) -> list[Photo]:
        return [photo for photo in self.photos if photo.split == split]

    def counts(self, split: Split) -> list[int]:
        counted = Counter(photo.label for photo in self.split(split))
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
