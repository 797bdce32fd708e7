"""What is frozen is a pure function of the pixels, so its output is computed once and kept in memory."""

import mmap
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ..backbones.network import Network
from ..batches.fast_dl import FastDL
from ..hardware import autocast

# Always the same number of photos at once: the kernel, and so the rounding, may depend on the batch's size.
_CPU_CHUNK = 16
_IDLE_PASSES = 60


class Prefix(NamedTuple):
    """The first `cut` blocks of a network, as a function."""

    cut: int
    checksum: int
    precision: str


class Key(NamedTuple):
    loader: int
    view: int | None
    prefix: Prefix


class Table:
    """One view's activations, for the first `capacity` photos, each flat in its own memory order."""

    def __init__(self, example: Tensor, capacity: int) -> None:
        self.shape, self.strides = example.shape[1:], example.stride()
        self.nbytes = capacity * example[0].nbytes
        if example.device.type == "cpu":  # Mapped apart from the heap, so that dropping it frees the memory.
            self.rows = torch.frombuffer(mmap.mmap(-1, self.nbytes), dtype=example.dtype).view(capacity, -1)
        else:
            self.rows = example.new_empty(capacity, example[0].numel())
        self.filled: set[int] = set()
        self.last_used = 0
        self.in_use = False
        """False while it has only been kept for later; it then gives way to a table that is needed now."""

    def put(self, indices: Sequence[int], batch: Tensor) -> None:
        for index, row in zip(
            indices, batch.as_strided((len(batch), self.rows.shape[1]), (self.strides[0], 1)), strict=False
        ):
            if index < len(self.rows):
                self.rows[index] = row
                self.filled.add(index)

    def get(self, indices: Sequence[int]) -> Tensor:
        rows = self.rows.index_select(0, torch.tensor(indices, device=self.rows.device))
        return rows.as_strided((len(indices), *self.shape), self.strides)


@dataclass
class PrefixCache:
    """Shared by all Learners on the same loaders. What does not fit the budget is computed afresh."""

    budget: int
    also_keep: set[int] = field(default_factory=set)
    """Earlier cuts to store on the way, because a later fit will need them."""
    tables: dict[Key, Table] = field(default_factory=dict)
    passes: int = 0

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    def batches(
        self, dl: FastDL, network: Network, prefixes: list[Prefix], keep: bool, spare: bool
    ) -> Iterator[tuple[Tensor, ...]]:
        """`dl`'s batches, past the frozen blocks. Tables that are `spare` give way to any other."""
        self.passes += 1
        reader = _Pass(self, dl, network, prefixes, dl.identity() if keep else None, spare)
        targets = dl.resolve()[1]
        dl.randomize()
        dl.before_iter()
        for indices in dl.chunkify(dl.get_idxs()):
            columns = zip(*(targets[i] for i in indices), strict=True)
            yield reader.read(indices), *(torch.stack([y.as_subclass(Tensor) for y in column]) for column in columns)
        dl.after_iter()

    def reserve(self, wanted: int, useful: Sequence[Prefix], evict: bool) -> int:
        """Frees up to `wanted` bytes, sparing recent tables that the present fit can start from."""
        for key, table in sorted(self.tables.items(), key=lambda item: (item[1].in_use, -item[1].last_used)):
            if not evict or self.budget - self.nbytes >= wanted:
                break
            if key.prefix not in useful or not table.in_use or table.last_used < self.passes - _IDLE_PASSES:
                del self.tables[key]
        return min(wanted, self.budget - self.nbytes)


@dataclass
class _Pass:
    cache: PrefixCache
    dl: FastDL
    network: Network
    prefixes: list[Prefix]
    loader: int | None
    spare: bool

    def read(self, indices: Sequence[int]) -> Tensor:
        table = self._table(len(self.prefixes))
        missing = [i for i in indices if not table or i not in table.filled]
        if table and not missing:
            return table.get(indices)
        fresh = self._compute(missing)
        if table and len(missing) < len(indices):
            is_fresh = torch.tensor([i in missing for i in indices])
            batch = table.get([0 if i in missing else i for i in indices])
            batch[is_fresh] = fresh
            return batch
        return fresh

    @torch.no_grad()
    def _compute(self, indices: list[int]) -> Tensor:
        cut = len(self.prefixes)
        for start in range(cut - 1, 0, -1):
            if (source := self._table(start)) and source.filled.issuperset(indices):
                inputs = source.get(indices)
                break
        else:
            start, inputs = (
                0,
                self.dl.batch_of(indices)[0].as_subclass(Tensor).contiguous(memory_format=torch.channels_last),
            )
        stops = sorted({cut, *(kept for kept in self.cache.also_keep if start < kept < cut)})
        size: int = min(self.dl.bs, _CPU_CHUNK) if inputs.device.type == "cpu" else self.dl.bs
        outputs = []
        for offset in range(0, len(indices), size):
            chunk, x, position = indices[offset : offset + size], inputs[offset : offset + size], start
            if len(chunk) < size:
                x = torch.cat([x, *[x[:1]] * (size - len(chunk))])
            for stop in stops:
                with autocast(x.device, self.prefixes[0].precision):
                    x, position = _dense(self.network.run_blocks(x, position, stop)), stop
                self._store(stop, chunk, x)
            outputs.append(x[: len(chunk)])
        return torch.cat(outputs)

    def _key(self, cut: int) -> Key | None:
        return None if self.loader is None else Key(self.loader, self.dl.view, self.prefixes[cut - 1])

    def _table(self, cut: int) -> Table | None:
        key = self._key(cut)
        if table := key and self.cache.tables.get(key):
            table.last_used = self.cache.passes
            table.in_use |= cut == len(self.prefixes) and not self.spare
        return table or None

    def _store(self, cut: int, indices: list[int], batch: Tensor) -> None:
        if (key := self._key(cut)) and key not in self.cache.tables:
            room = self.cache.reserve(
                self.dl.n * batch[0].nbytes, self.prefixes, evict=cut == len(self.prefixes) and not self.spare
            )
            if (capacity := room // batch[0].nbytes) >= min(self.dl.n, self.dl.bs):
                self.cache.tables[key] = Table(batch, capacity)
        if table := self._table(cut):
            table.put(indices, batch)


def frozen_prefixes(network: Network, blocks: int, precision: str) -> list[Prefix]:
    """One for each cut. The checksum is of the values: a tensor's version misses fused steps and BatchNorm."""
    prefixes, checksum = [], zlib.crc32(str(network.fc.weight.device).encode())
    for cut, block in enumerate(network.sequence[:blocks], 1):
        checksum = zlib.crc32(type(block).__name__.encode(), checksum)
        for tensor in block.state_dict().values():
            values = _dense(tensor).as_strided((tensor.numel(),), (1,)).view(torch.uint8)
            checksum = zlib.crc32(values.cpu().numpy().data, checksum)
        prefixes.append(Prefix(cut, checksum, precision))
    return prefixes


def _dense(x: Tensor) -> Tensor:
    return x if x.is_contiguous(memory_format=torch.channels_last) else x.contiguous()
