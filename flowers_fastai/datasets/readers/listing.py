"""The files of a folder, sorted into photos, possible tables and what is passed over."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ...photos.finding import OTHER, PHOTO, files_under
from .names import is_generic, means_unlabelled, split_named, words
from .sheets import TABLE_SUFFIXES

MASKS, COPIES, TABLES, SIDECARS = "masks", "second copies", "tables and text", "annotations"
_MASK_WORDS = frozenset(
    {"mask", "masks", "trimap", "trimaps", "segmentation", "segmentations", "annotations", "labels", "gt", "truth"}
)
_MASK_ENDING = re.compile(r"[ ._-](mask|seg|segmentation|gt|trimap|labelids)([_-]\d+)?$", re.IGNORECASE)
_COPY_ENDING = re.compile(r"( \(\d+\)|[ _-]+copy)$")
_COPY_DEPTH = 3
Parts = tuple[str, ...]


@dataclass
class Listing:
    """Every file below `root` with its kind, in a fixed order."""

    name: str
    root: Path
    kinds: dict[Path, str]
    skipped: Counter[str] = field(default_factory=Counter)
    """Entries of an archive that were not unpacked."""

    def of_kind(self, kind: str) -> list[Path]:
        """The files of one kind."""
        return [path for path, its_kind in self.kinds.items() if its_kind == kind]

    def parts(self, path: Path) -> Parts:
        """A file's folders below the root, and its name."""
        return path.parts[len(self.root.parts) :]

    def relative(self, path: Path) -> str:
        """A file's path below the root, with forward slashes."""
        return "/".join(self.parts(path))

    def photos_to_label(self) -> list[Path]:
        """The photos outside folders such as "unlabelled"; or, if there are none, those in its subfolders."""
        photos = self.of_kind(PHOTO)
        outside = [path for path in photos if not any(map(means_unlabelled, self.parts(path)[:-1]))]
        return outside or [path for path in photos if len(self.parts(path)) > 2]

    def passed_over(self, used: Iterable[Path] = ()) -> dict[str, int]:
        """How many files of each kind there are besides the photos and `used`."""
        taken = set(used)
        counts = Counter(kind for path, kind in self.kinds.items() if kind != PHOTO and path not in taken)
        return dict(counts + self.skipped)


def list_folder(name: str, root: Path) -> Listing:
    """Lists a folder. Masks, and a set that was unpacked a second time, do not count as photos."""
    listing = Listing(name, root, dict(files_under(root)) if root.is_dir() else {})
    stems = {path.stem for path in listing.of_kind(PHOTO)}
    for path in listing.of_kind(OTHER):
        suffix = path.suffix.lower()
        if suffix in (".txt", ".json", ".xml", ".xmp") and path.stem in stems and not split_named(path.stem):
            listing.kinds[path] = SIDECARS
        elif suffix in TABLE_SUFFIXES and not path.name.startswith("~$"):  # Excel's lock file.
            listing.kinds[path] = TABLES
    listing.kinds.update(dict.fromkeys(_second_copies(listing), COPIES))
    listing.kinds.update(dict.fromkeys(_masks(listing), MASKS))
    return listing


def _masks(listing: Listing) -> list[Path]:
    """Pictures that are named after a photo, and are marked as masks by their ending or their folder."""
    photos = {path: listing.parts(path)[:-1] for path in listing.of_kind(PHOTO)}
    marks = {folders: _MASK_WORDS.intersection(words(" ".join(folders))) for folders in set(photos.values())}
    originals = {path.stem: path for path, folders in photos.items() if not marks[folders]}
    masks = []
    for path, folders in photos.items():
        original = originals.get(_MASK_ENDING.sub("", path.stem))
        if original is None or not (marks[folders] or original.stem != path.stem):
            continue
        # "mask" is also a class, whose photos are numbered and stored as those of the other classes are.
        is_class = marks[folders] == {"mask"} and original.suffix == path.suffix
        if not is_class or is_generic(original.parent.name):
            masks.append(path)
    return masks


def _second_copies(listing: Listing) -> list[Path]:
    """The files of each folder that only repeats the folder around it, or one beside it."""
    below: dict[Parts, set[Parts]] = defaultdict(set)
    for parts in map(listing.parts, listing.of_kind(PHOTO)):
        for depth in range(min(len(parts), _COPY_DEPTH + 1)):
            below[parts[:depth]].add(parts[depth:])
    copies: set[Parts] = set()
    first_with: dict[tuple[Parts, frozenset[Parts]], Parts] = {}
    for folder in sorted(filter(None, below)):
        sibling = first_with.setdefault((folder[:-1], frozenset(below[folder])), folder)
        for other in {folder[:-1], sibling} - {folder} - copies:
            places = listing.root.joinpath(*folder), listing.root.joinpath(*other)
            if below[folder] <= below[other] and _repeats(*places, below[folder]):
                copies.add(folder)
    if not copies:
        return []
    depths = range(1, _COPY_DEPTH + 1)
    return [path for path in listing.kinds if any(listing.parts(path)[:depth] in copies for depth in depths)]


def _repeats(folder: Path, other: Path, photos: set[Parts]) -> bool:
    # The same photos in two classes or two splits are a fault for the audit to report.
    names = {_COPY_ENDING.sub("", place.name.casefold()) for place in (folder, other)}
    is_whole_set = len({parts[:-1] for parts in photos}) > 1 and not split_named(folder.name)
    if len(names) > 1 and not is_whole_set:
        return False
    try:
        return all(filecmp.cmp(folder.joinpath(*parts), other.joinpath(*parts), shallow=False) for parts in photos)
    except OSError:
        return False
