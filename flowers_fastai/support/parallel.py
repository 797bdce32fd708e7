"""An ordered map over threads, for work that releases the interpreter lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

THREADS = min(16, os.process_cpu_count() or 1)


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T], ahead: int = 64) -> Iterator[R]:
    """Like `map`, at most `ahead` items in front of the reader, so memory stays flat."""
    pool = ThreadPoolExecutor(THREADS)
    try:
        yield from pool.map(function, items, buffersize=ahead)
    finally:
        pool.shutdown(cancel_futures=True)
