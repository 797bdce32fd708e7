"""Two batches side by side, each on half of a CPU's cores. Cores that share one batch wait for each other."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

_STREAMS = 2


def map_in_streams[T, R](function: Callable[[T], R], batches: Iterable[T], device: torch.device) -> Iterator[R]:
    """Like `map`. torch keeps `no_grad` and autocast for each thread, so `function` has to enter them itself."""
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads % _STREAMS:
        return map(function, batches)
    return _pool(threads).map(function, batches)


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
