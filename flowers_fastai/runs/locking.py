"""One writer at a time in a run's folder, and the swap that makes a finished replacement the run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from ..support.errors import FlowersError, UsageError
from .folder import RunFolder

_LOCK = ".flowers.lock"


@contextmanager
def locked(folder: RunFolder) -> Iterator[None]:
    """Refuses a place that holds something other than a run. The system frees the lock if its process dies."""
    _check_usable(folder)
    is_new = not folder.path.exists()
    folder.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.path / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise FlowersError(
            f'Another process is working in "{folder.path}". Wait for it, or choose another --out.'
        ) from None
    try:
        folder.reload()
        folder.manifest.remove_partial_files()
        if (replacement := replacement_of(folder)).manifest.sealed:  # A kill came in the middle of the swap.
            swap_in(folder, replacement)
        yield
    finally:
        lock.release()
        if not folder.manifest.checksums:  # A call that failed leaves nothing behind.
            with suppress(OSError):
                (folder.path / _LOCK).unlink(missing_ok=True)
                if is_new:
                    folder.path.rmdir()


def replacement_of(folder: RunFolder) -> RunFolder:
    """Where a new run trains, so that the one that it overwrites stays whole until it has finished."""
    return RunFolder(folder.path / ".flowers-replacement")


def swap_in(folder: RunFolder, replacement: RunFolder) -> None:
    """Makes the replacement the run. Files that the old run did not write stay."""
    folder.manifest.check_free(folder.path / name for name in replacement.manifest.checksums)
    replacement.manifest.seal()
    folder.manifest.take_over(replacement.manifest, last=folder.metrics_file)
    discard(replacement)
    folder.reload()


def discard(folder: RunFolder) -> None:
    """Deletes a run's own files, and its folder if that leaves it empty."""
    folder.manifest.remove_all()
    folder.reload()
    with suppress(OSError):
        folder.path.rmdir()


def _check_usable(folder: RunFolder) -> None:
    if folder.path.is_file():
        raise UsageError(f'"{folder.path}" is a file, and a run needs a folder.')
    is_ours = folder.manifest.exists or folder.manifest.checksums
    if not is_ours and any(not path.name.startswith(".") for path in folder.path.glob("*")):
        raise UsageError(f'"{folder.path}" holds other files and is not a run. Choose another folder with --out.')
