"""How much memory there is for caches, and how the allocator treats the rest."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil
import torch

from ..support.scopes import shared_scope

_MAX_BUDGET = 4_600_000_000
_WORKING_MEMORY = 2_000_000_000
_SLACK = 400_000_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_KEEPING = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
# Where glibc's own thresholds settle in a process that uses large arrays.
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def memory_budget(device: torch.device) -> int:
    """The bytes that a cache may take, with room left for training and for the user's other programs."""
    if device.type == "cuda":
        return _share_of(torch.cuda.mem_get_info(device)[0])
    used = psutil.Process().memory_info().rss
    free = min([psutil.virtual_memory().available, *(limit - used for limit in _container_limits())])
    return min(_share_of(free), _MAX_BUDGET)


def _share_of(free: int) -> int:
    # The floor holds a head's features, which save the most for the least.
    return max(free // 20, int(0.6 * (free - _WORKING_MEMORY)), 0)


def _container_limits() -> list[int]:
    """A container's or a batch job's limit does not show in the machine's figures."""
    limits = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        own = PurePosixPath(group.lstrip("/"))
        for place in (own, *own.parents) if controller in _LIMIT_FILES else ():
            with suppress(OSError, ValueError):
                limits.append(int((_CGROUPS / controller / place / _LIMIT_FILES[controller]).read_text()))
    return limits


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@shared_scope
def keeping_freed_memory() -> Iterator[None]:
    """Outside it, glibc hands large blocks back to the system, so each step would fault all its pages in again."""
    _set_allocator(_KEEPING)
    try:
        yield
    finally:
        _set_allocator(_USUAL)
        heap_watch.trim()


def _set_allocator(options: dict[int, int]) -> None:
    if libc := _glibc():
        for option, value in options.items():
            libc.mallopt(option, value)


def release_unused_memory() -> None:
    """Between fits. A dropped Learner lives on in a cycle with its callbacks, and leaves holes in the heap."""
    gc.collect()
    heap_watch.trim()


class _HeapWatch:
    """A small result that is kept can pin a large freed block, so the heap creeps up through a long pass."""

    _level: int | None = None
    """What one batch needs: the process's size after the first since the last trim."""

    def after_batch(self) -> None:
        size = psutil.Process().memory_info().rss
        self._level = min(self._level or size, size)
        if size > self._level + _SLACK:
            self.trim()

    def trim(self) -> None:
        self._level = None
        if libc := _glibc():
            libc.malloc_trim(0)


heap_watch = _HeapWatch()
