"""A tensor for each photo, held in one block of memory on any device."""

import mmap
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from ..hardware.devices import send


class TensorStore:
    """Has room for the first `capacity` photos. Each row lies flat in its own memory order."""

    def __init__(self, example: Tensor, capacity: int) -> None:
        self.shape, self.strides = example.shape[1:], example.stride()
        self.nbytes = capacity * example[0].nbytes
        if example.device.type == "cpu":
            self.rows = torch.frombuffer(_apart_from_the_heap(self.nbytes), dtype=example.dtype).view(capacity, -1)
        else:
            self.rows = example.new_empty(capacity, example[0].numel())
        self.filled: set[int] = set()

    def put(self, indices: Sequence[int], batch: Tensor) -> None:
        places = [place for place, index in enumerate(indices) if index < len(self.rows)]
        rows = batch.as_strided((len(indices), self.rows.shape[1]), (self.strides[0], 1))
        if len(places) < len(indices):
            indices, rows = [indices[place] for place in places], rows[self._index(places)]
        self.rows.index_copy_(0, self._index(indices), rows)
        self.filled.update(indices)

    def get(self, indices: Sequence[int]) -> Tensor:
        return self.rows.index_select(0, self._index(indices)).as_strided((len(indices), *self.shape), self.strides)

    def fetch(self, indices: Sequence[int], compute: Callable[[list[int]], Tensor]) -> Tensor:
        """The rows that it holds, with `compute`'s in place of the others."""
        places = [place for place, index in enumerate(indices) if index not in self.filled]
        if len(places) == len(indices):
            return compute(list(indices))
        batch = self.get([index if index in self.filled else 0 for index in indices])
        if places:
            batch[self._index(places)] = compute([indices[place] for place in places])
        return batch

    def _index(self, numbers: Sequence[int]) -> Tensor:
        return send(torch.tensor(numbers, dtype=torch.long), self.rows.device)


def _apart_from_the_heap(size: int) -> mmap.mmap:
    """So that dropping it frees the memory."""
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Linux alone has huge pages on request.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
