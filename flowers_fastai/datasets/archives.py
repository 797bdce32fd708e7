"""Unpacks the photos and tables of a zip or tar file into the cache."""

import hashlib
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from ..photos.cache import CacheFolder, cache_dir
from ..photos.finding import is_clutter, is_photo_name
from ..support.errors import FlowersError
from ..support.files import is_inside
from .tables import TABLE_SUFFIXES

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MAX_UNPACKED_BYTES = 200 * 10**9
MAX_EXPANSION = 1000


def unpack(archive: Path) -> tuple[Path, list[Path]]:
    """The folder, and the files written to it. They are written anew each time, so none can be stale."""
    status = archive.stat()
    identity = repr((archive.resolve(), status.st_size, status.st_mtime_ns))
    root = cache_dir("archives") / hashlib.sha256(identity.encode()).hexdigest()[:16]
    limit = min(MAX_UNPACKED_BYTES, max(10**8, MAX_EXPANSION * status.st_size))
    written, total = set(), 0
    try:
        for name, size, open_member in _members(archive):
            if (total := total + size) > limit:
                raise FlowersError(f"{archive} unpacks to over {limit / 1e9:.1f} GB. Unpack it and give the folder.")
            inside = PurePosixPath(name.replace("\\", "/"))
            if not is_inside(name):
                raise FlowersError(f'{archive} is refused: its entry "{name}" points outside the archive.')
            if is_photo_name(inside) or (inside.suffix.lower() in TABLE_SUFFIXES and not is_clutter(inside)):
                with open_member() as source, CacheFolder(root).writing(inside) as target:
                    shutil.copyfileobj(source, target)
                written.add(root / inside)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, KeyError) as error:
        cause = str(error).splitlines()[0]
        raise FlowersError(f"{archive} cannot be unpacked: {cause}") from None
    return root, sorted(written)


def _members(archive: Path) -> Iterator[tuple[str, int, Callable[..., IO[bytes]]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield _zip_name(entry), entry.file_size, partial(zipped.open, entry)
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile() or member.islnk():  # A hard link is read from the archive itself.
                    yield member.name, member.size, partial(tar.extractfile, member)  # type: ignore[misc]


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without setting the flag that says so."""
    return (
        entry.filename
        if entry.flag_bits & 0x800
        else entry.filename.encode("cp437", "replace").decode(errors="backslashreplace")
    )
