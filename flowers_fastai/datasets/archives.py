"""Unpacks a zip or tar file into the cache."""

import errno
import hashlib
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ..photos.cache import CacheFolder, cache_dir
from ..photos.finding import RAW, VIDEO, is_clutter, kind_by_name
from ..support.errors import FlowersError
from ..support.files import is_inside

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MAX_UNPACKED_BYTES = 200 * 10**9
MAX_EXPANSION = 1000
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)
_UTF8_FLAG = 0x800


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None
    """None for a link that is not followed."""


def unpack(archive: Path) -> tuple[Path, int]:
    """The folder that now holds the archive's files, and the number of links that were passed over.

    The files are written anew each time, so none can be stale.
    """
    status = archive.stat()
    identity = repr((archive.resolve(), status.st_size, status.st_mtime_ns))
    root = cache_dir("archives") / hashlib.sha256(identity.encode()).hexdigest()[:16]
    limit = min(MAX_UNPACKED_BYTES, max(10**8, MAX_EXPANSION * status.st_size))
    links = total = 0
    try:
        for member in _zip_members(archive) if archive.suffix.lower() == ".zip" else _tar_members(archive):
            if (total := total + member.size) > limit:
                raise FlowersError(f"{archive} unpacks to over {limit / 1e9:.1f} GB. Unpack it and give the folder.")
            if not is_inside(member.name):
                raise FlowersError(f'{archive} is refused: its entry "{member.name}" points outside the archive.')
            inside = PurePosixPath(member.name.replace("\\", "/"))
            if is_clutter(inside):
                continue
            if member.open is None:
                links += 1
                continue
            with CacheFolder(root).writing(inside) as target:
                # RAW files and videos are large and are only counted, so an empty file stands for each.
                if kind_by_name(inside) not in (RAW, VIDEO) and (source := member.open()):
                    with source:
                        shutil.copyfileobj(source, target)
    except UnicodeDecodeError as error:
        raise FlowersError(
            f'{archive} has names that are not UTF-8, such as "{error.object.decode(errors="replace")}", so its '
            "classes cannot be told apart. Unpack it on the system that made it and give the folder, or zip it again "
            "with UTF-8 names."
        ) from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # The disk failed, not the archive.
        cause = str(error).partition("\n")[0].rstrip(".:") or "it is cut short"
        raise FlowersError(
            f"{archive} cannot be unpacked: {cause}. Download it again, or unpack it yourself and give the folder."
        ) from None
    return root, links


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            name = entry.filename
            if name.endswith(("/", "\\")):
                continue  # A folder's own entry is not needed, and Python's zipfile may name it in cp437.
            if not entry.flag_bits & _UTF8_FLAG and not name.isascii():
                # macOS writes UTF-8 without setting the flag, and zipfile has then decoded it as cp437.
                name = entry.orig_filename.encode("cp437").decode()
            if stat.S_ISLNK(entry.external_attr >> 16):
                yield _Member(name, 0, None)
            else:
                yield _Member(name, entry.file_size, partial(zipped.open, entry))


def _tar_members(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive) as tar:
        files: dict[str, tarfile.TarInfo] = {}
        for member in tar:
            # A hard link stands for an earlier member.
            content = files.get(member.linkname) if member.islnk() else member
            if content and content.isfile():
                files[member.name] = content
                yield _Member(member.name, content.size, partial(tar.extractfile, content))
            elif not member.isdir():
                yield _Member(member.name, 0, None)
        _check_end(tar)


def _check_end(tar: tarfile.TarFile) -> None:
    """tarfile stops without a word at a missing or damaged header. A whole archive ends in blocks of zeros."""
    stream = tar.fileobj
    if stream is None or stream.tell() < tar.offset + tarfile.BLOCKSIZE:
        raise tarfile.ReadError("it is cut short")
    while rest := stream.read(1 << 20):  # Reading to the end also verifies the compression's checksum.
        if rest.strip(b"\0"):
            raise tarfile.ReadError("an entry is damaged")
