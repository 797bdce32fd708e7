"""Two batches side by side, each on half of a CPU's cores. Cores that share one batch wait for each other."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

_STREAMS = 2


def map_in_streams[T, R](function: Callable[[T], R], batches: Iterable[T], device: torch.device) -> Iterator[R]:
    """Like `map`. torch keeps `no_grad` and autocast for each thread, so `function` has to enter them itself."""
    return _pool(torch.get_num_threads()).map(function, batches) if _has_streams(device) else map(function, batches)


def share_among_streams[T: np.generic, R: np.generic](
    function: Callable[[NDArray[T]], NDArray[R]], batch: NDArray[T], device: torch.device
) -> NDArray[R]:
    """`function(batch)`, with a part of the rows in each stream. A lone row gets all the cores."""
    if len(batch) < _STREAMS or not _has_streams(device):
        return function(batch)
    return np.concatenate(list(map_in_streams(function, np.array_split(batch, _STREAMS), device)))


def _has_streams(device: torch.device) -> bool:
    return device.type == "cpu" and torch.get_num_threads() % _STREAMS == 0


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    pool, all_started = ThreadPoolExecutor(_STREAMS), threading.Barrier(_STREAMS)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # A thread's first call sets its count to the process's.
        torch.set_num_threads(threads // _STREAMS)
        all_started.wait()

    list(pool.map(take_share, range(_STREAMS)))
    torch.set_num_threads(threads)  # For threads that start later.
    return pool
