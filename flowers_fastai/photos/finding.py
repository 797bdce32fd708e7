"""Which files under a folder are photos, and what the others are."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from ..support.own_files import FORMAT_1_FILE, MANIFEST, read_manifest

PHOTO, RAW, VIDEO, LINK, OTHER = "photos", "RAW", "video", "links", "other files"
OURS, CLOSED = "our own outputs", "folders that cannot be opened"

EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif"}
    | {".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm", ".jp2"}
)
# These are never judged by their first bytes: most RAW files begin as a TIFF does, and a backup as its original.
_SUFFIXES = {
    RAW: ".raw .dng .cr2 .cr3 .crw .nef .nrw .arw .sr2 .srf .orf .rw2 .raf .pef .srw .x3f .3fr .iiq .erf .kdc .rwl",
    VIDEO: ".mp4 .mov .m4v .avi .mkv .webm .mpg .mpeg .mts .m2ts .wmv .3gp .flv .thm",
    OTHER: ".txt .csv .tsv .xlsx .json .jsonl .xml .xmp .md .pdf .bak .tmp .part .crdownload",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0|P[1-6]\s+(#|\d+\s+\d)"
    rb"|....ftyp(avif|avis|heic|heix|mif1)|....jP  \r\n",
    re.DOTALL,
)
_CLUTTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini"})
_FORMAT_1_MARKS = frozenset({"metrics.json", "splits.csv", "settings.ini"})


def is_clutter(path: PurePath) -> bool:
    """Whether this is hidden, or something that operating systems leave beside photos."""
    return any(part.startswith(".") or part in _CLUTTER for part in path.parts)


def kind_by_name(path: PurePath) -> str | None:
    """PHOTO, RAW, VIDEO, OURS or OTHER; None when only the file's content can tell."""
    if path.name.endswith(".heatmap.png"):
        return OURS
    suffix = path.suffix.lower()
    return PHOTO if suffix in EXTENSIONS else _KINDS.get(suffix)


def kind_of(path: Path) -> str:
    """A file's kind, by its suffix or else by its first bytes."""
    if kind := kind_by_name(path):
        return kind
    if not path.is_file():  # Opening a pipe would wait for ever.
        return LINK if path.is_symlink() else OTHER
    try:
        with path.open("rb") as file:
            return PHOTO if _SIGNATURE.match(file.read(32)) else OTHER
    except OSError:
        return OTHER


def photos_under(folder: Path) -> Iterator[Path]:
    """Every photo below a folder, in a fixed order, except those that this program wrote."""
    return (path for path, kind in files_under(folder) if kind == PHOTO)


def files_under(folder: Path) -> Iterator[tuple[Path, str]]:
    """Every file below a folder with its kind, in a fixed order. Links are followed, but not in circles."""
    return _walk(folder, frozenset())


def _walk(folder: Path, parents: frozenset[Path]) -> Iterator[tuple[Path, str]]:
    real, is_root = folder.resolve(), not parents
    if real in parents:
        return iter([(folder, LINK)])
    try:
        with os.scandir(folder) as listed:
            entries = sorted(listed, key=lambda entry: entry.name)
    except PermissionError:
        if is_root:
            raise
        return iter([(folder, CLOSED)])
    files = _contents(folder, entries, parents | {real})
    names = {entry.name for entry in entries}
    if MANIFEST in names and (manifest := read_manifest(folder)):
        written = {folder / name for name in (MANIFEST, *manifest["files"])}
        marked = [(path, OURS if path in written else kind) for path, kind in files]
        if is_root or any(kind == PHOTO for _, kind in marked):
            return iter(marked)
        return ((path, OURS) for path, _ in marked)
    if names >= _FORMAT_1_MARKS:
        return (
            (path, OURS if not is_root or FORMAT_1_FILE.fullmatch(path.relative_to(folder).as_posix()) else kind)
            for path, kind in files
        )
    return files


def _contents(folder: Path, entries: list[os.DirEntry[str]], parents: frozenset[Path]) -> Iterator[tuple[Path, str]]:
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _CLUTTER:
            continue
        path = folder / entry.name
        if path.is_dir() if entry.is_symlink() else entry.is_dir():
            yield from _walk(path, parents)
        else:
            yield path, kind_of(path)
