"""Copies photos into a folder for each answer. Nothing is moved, replaced or deleted."""

import hashlib
import json
import os
import re
import shutil
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from filelock import FileLock

from ..support.errors import UsageError
from ..support.files import PARTIAL_FILES, remove_files, replacing, sha256_of, write_file
from ..support.own_files import MANIFEST, PROGRAM, SORTED, read_manifest
from ..support.parallel import thread_map
from .classifier import Classifier, Scored

UNSURE, UNKNOWN = "_unsure", "_unknown"
_FORBIDDEN = r'<>:"/\\|?*\x00-\x1f\x7f'
# What some system refuses, hides or takes for a device.
_UNSAFE = re.compile(
    rf"[{_FORBIDDEN}]|^[. ]|[. ]$|^$|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.I
)
_NAME_BYTES = 200


@dataclass
class Outcome:
    """What became of the photos of one call."""

    copied: Counter[str] = field(default_factory=Counter)
    """New copies, by folder."""
    present: int = 0
    """Photos that were already where they belong."""
    elsewhere: int = 0
    """Photos that an earlier call or the user had put in another folder, where they stay."""


class Sorter:
    """Notes where each photo belongs, and then copies them all. A place that cannot be used is refused at once."""

    def __init__(self, root: Path, classifier: Classifier, min_confidence: float = 0.0) -> None:
        if not 0 <= min_confidence <= 1:
            raise UsageError(f"--min-confidence is a share from 0 to 1, such as 0.9, not {min_confidence:g}.")
        self.root, self._classifier, self._min_confidence = root, classifier, min_confidence
        self._folder_of = folder_names(classifier.classes)
        self._folders = [*self._folder_of.values(), UNSURE, UNKNOWN]
        self._wanted: dict[Path, list[str]] = {}
        self._check_place()

    def add(self, photo: Path, scored: Scored) -> None:
        """With several labels, a photo goes into the folder of each, and with none among the unknown."""
        labels = self._classifier.labels(scored)
        if scored.unknown:
            folders = [UNKNOWN]
        elif self._classifier.confidence(scored) < self._min_confidence:
            folders = [UNSURE]
        else:
            folders = [self._folder_of[label] for label in labels] or [UNKNOWN]
        self._wanted[photo.parent.resolve() / photo.name] = folders

    def copy(self) -> Outcome:
        """The manifest is written first, so that a kill leaves no copy that could pass for a labelled photo."""
        if not self._wanted:
            return Outcome()
        with FileLock(self.root / ".flowers.lock"):
            for folder in (self.root / name for name in self._folders):
                remove_files(list(folder.glob(PARTIAL_FILES)), prune_below=folder)
            listed = (read_manifest(self.root) or {}).get("files", {})
            copies, outcome = self._plan()
            files = listed | {name: checksum for name, (_, checksum) in copies.items()}
            write_file(self.root / MANIFEST, json.dumps({"program": PROGRAM, SORTED: True, "files": files}, indent=1))
            for name, (photo, _) in copies.items():
                _copy(photo, self.root / name)
        return outcome

    def _check_place(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise UsageError(f'"{self.root}" is a file, and --sort-into needs a folder.')
        is_marked = (self.root / MANIFEST).exists() or (self.root / "metrics.json").exists()
        if is_marked and not (read_manifest(self.root) or {}).get(SORTED):
            raise UsageError(f'"{self.root}" holds a run or other results. Give --sort-into a folder of its own.')
        for folder in (self.root / name for name in self._folders):
            if folder.is_symlink() or folder.is_file():
                raise UsageError(f'"{folder}" is a file or a link, and a folder needs that name. Move it away.')

    def _plan(self) -> tuple[dict[str, tuple[Path, str]], Outcome]:
        """Each new copy's name with its photo and checksum. Photos are known by content, so a renamed copy counts."""
        found = [file for folder in self._folders for file in (self.root / folder).glob("*")]
        taken = {_key(f"{file.parent.name}/{file.name}") for file in found}
        sizes = {photo.stat().st_size for photo in self._wanted}
        held: dict[str, Counter[str]] = defaultdict(Counter)
        for file in found:
            if file.is_file() and file.stat().st_size in sizes:
                held[sha256_of(file)][file.parent.name] += 1
        copies, outcome = {}, Outcome()
        for (photo, folders), checksum in zip(self._wanted.items(), thread_map(sha256_of, self._wanted), strict=True):
            there, needed = held[checksum], Counter(folders)
            if there.keys() - needed.keys():
                outcome.elsewhere += 1
                continue
            missing = needed - there
            there.subtract(needed - missing)  # Each copy stands for one photo, so that twins both arrive.
            outcome.present += not missing
            outcome.copied += missing
            for folder in missing:
                name = next(name for name in _names(folder, photo) if _key(name) not in taken)
                taken.add(_key(name))
                copies[name] = photo, checksum
        return copies, outcome


def folder_names(classes: Sequence[str]) -> dict[str, str]:
    """For each class, a folder name that is its alone on every system: its own, or else a tidied one with a hash."""
    uses = Counter(map(_key, (*classes, UNSURE, UNKNOWN, MANIFEST, "metrics.json")))

    def name_of(label: str) -> str:
        if uses[_key(label)] == 1 and not _UNSAFE.search(label) and _cut(label) == label:
            return label
        tidy = _cut(re.sub(f"[{_FORBIDDEN}.]+", "_", label)).strip("_ ") or "class"
        return f"{tidy}-{hashlib.sha256(os.fsencode(label)).hexdigest()[:8]}"

    return {label: name_of(label) for label in classes}


def _key(name: str) -> str:
    """Equal for names that Windows or macOS takes for the same."""
    return unicodedata.normalize("NFC", name).casefold()


def _cut(name: str) -> str:
    return os.fsencode(name)[:_NAME_BYTES].decode(errors="ignore")


def _names(folder: str, photo: Path) -> Iterator[str]:
    yield f"{folder}/{photo.name}"
    yield from (f"{folder}/{_cut(photo.stem)}-{number}{photo.suffix}" for number in count(2))


def _copy(photo: Path, target: Path) -> None:
    with photo.open("rb") as source, replacing(target, durable=False) as file:
        shutil.copyfileobj(source, file)
        if os.path.lexists(target):
            raise UsageError(f'"{target}" appeared during the sorting, and is left alone. Run the command again.')
    taken = photo.stat()
    os.utime(target, ns=(taken.st_atime_ns, taken.st_mtime_ns))  # People order photos by date.
