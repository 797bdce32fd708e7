"""What is frozen is a pure function of the pixels, so its output is computed once and kept in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ..backbones.network import Network
from ..batches.fast_dl import FastDL
from ..batches.tensor_store import TensorStore
from ..hardware.devices import arithmetic, fast_layout
from ..hardware.streams import map_in_streams
from .prefixes import Checksums, Prefix

# Always the same number of photos at once: the kernel, and so the rounding, may depend on the batch's size.
_CPU_CHUNK = 16
_IDLE_PASSES = 60
_EARLIER_CUT_PASSES = 10  # Outlasts one trial of a search, since the next may unfreeze from there again.


class Key(NamedTuple):
    loader: int
    view: int | None
    prefix: Prefix


class _Activations(TensorStore):
    """Of one view of one loader's photos, at one cut."""

    last_used = 0
    in_use = False
    """False while it has only been kept for later; it then gives way to a table that is needed now."""

    def touch(self, now: int, is_needed: bool) -> None:
        """Once it has been in use, merely feeding a later cut does not keep it fresh."""
        if is_needed or not self.in_use:
            self.last_used, self.in_use = now, is_needed


@dataclass
class PrefixCache:
    """Shared by all Learners on the same loaders. What does not fit the budget is computed afresh."""

    budget: int
    also_keep: set[int] = field(default_factory=set)
    """Earlier cuts to store on the way, because a later fit will need them."""
    tables: dict[Key, _Activations] = field(default_factory=dict)
    checksums: Checksums = field(default_factory=Checksums)
    passes: int = 0

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    @property
    def free_bytes(self) -> int:
        return self.budget - self.nbytes

    def batches(
        self, dl: FastDL, network: Network, prefixes: list[Prefix], keep: bool, spare: bool
    ) -> Iterator[tuple[Tensor, ...]]:
        """`dl`'s batches, past the frozen blocks. With `keep`, their activations are stored for the next pass.

        Activations of a `spare` loader, such as a test loader, are evicted first, since no later epoch reads them.
        """
        self.passes += 1
        reader = _Pass(self, dl, network, prefixes, dl.identity() if keep else None, spare)
        reader.outgrow()
        dl.randomize()
        dl.before_iter()
        order, given = dl.get_idxs(), 0
        for indices in dl.chunkify(order):
            given += len(indices)
            yield reader.read(indices), *dl.targets_of(indices)
        reader.fill(order[given:])
        dl.after_iter()

    def reserve(self, wanted: int, useful: Sequence[Prefix]) -> None:
        """Frees up to `wanted` bytes: first what was kept for later, then what is of no use or has lain idle."""
        for key, table in sorted(self.tables.items(), key=lambda item: (item[1].in_use, -item[1].last_used)):
            if self.free_bytes >= wanted:
                break
            patience = _IDLE_PASSES if key.prefix == useful[-1] else _EARLIER_CUT_PASSES
            if key.prefix not in useful or not table.in_use or table.last_used < self.passes - patience:
                del self.tables[key]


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
        return table.fetch(indices, self._compute) if table else self._compute(list(indices))

    def outgrow(self) -> None:
        """Drops a table that had room for only some photos, if one for all of them can now take its place."""
        cut, cache = len(self.prefixes), self.cache
        if (key := self._key(cut)) and (table := self._table(cut)) and not self.spare and len(table.rows) < self.dl.n:
            lacking = (self.dl.n - len(table.rows)) * table.rows[0].nbytes
            cache.reserve(lacking, self.prefixes)
            if cache.free_bytes >= lacking:
                del cache.tables[key]

    def fill(self, left_out: Sequence[int]) -> None:
        """An epoch drops its last few photos. Later epochs would meet them singly, each at a whole chunk's cost."""
        table = self._table(len(self.prefixes))
        if table and (missing := [i for i in left_out if i < len(table.rows) and i not in table.filled]):
            self._compute(missing)

    def _compute(self, indices: list[int]) -> Tensor:
        cut = len(self.prefixes)
        start, inputs = self._deepest_known(indices)
        stops = sorted({cut, *(kept for kept in self.cache.also_keep if start < kept < cut)})
        size: int = min(self.dl.bs, _CPU_CHUNK) if inputs.device.type == "cpu" else self.dl.bs

        @torch.no_grad()
        def at_each_stop(x: Tensor) -> list[Tensor]:
            found = [torch.cat([x, *[x[:1]] * (size - len(x))]) if len(x) < size else x]
            with arithmetic(x.device, self.prefixes[0].precision):
                for first, stop in pairwise([start, *stops]):
                    # A block may change its input in place.
                    x = found[-1].clone() if first > start else found[-1]
                    found.append(_dense(self.network.run_blocks(x, first, stop)))
            return found[1:]

        outputs, computed = [], map_in_streams(at_each_stop, inputs.split(size), inputs.device)
        for chunk, found in zip(batched(indices, size), computed, strict=True):
            for stop, x in zip(stops, found, strict=True):
                self._store(stop, list(chunk), x)
            outputs.append(found[-1][: len(chunk)])
        return torch.cat(outputs)

    def _deepest_known(self, indices: list[int]) -> tuple[int, Tensor]:
        for start in range(len(self.prefixes) - 1, 0, -1):
            if (source := self._table(start)) and source.filled.issuperset(indices):
                return start, source.get(indices)
        pixels = self.dl.batch_of(indices)[0].as_subclass(Tensor)
        return 0, pixels.contiguous(memory_format=fast_layout(pixels.device))

    def _key(self, cut: int) -> Key | None:
        return None if self.loader is None else Key(self.loader, self.dl.view, self.prefixes[cut - 1])

    def _is_needed_now(self, cut: int) -> bool:
        return cut == len(self.prefixes) and not self.spare

    def _table(self, cut: int) -> _Activations | None:
        key = self._key(cut)
        if key is None or key not in self.cache.tables:
            return None
        self.cache.tables[key].touch(self.cache.passes, self._is_needed_now(cut))
        return self.cache.tables[key]

    def _store(self, cut: int, indices: list[int], batch: Tensor) -> None:
        if (key := self._key(cut)) and key not in self.cache.tables:
            if self._is_needed_now(cut):
                self.cache.reserve(self.dl.n * batch[0].nbytes, self.prefixes)
            capacity = min(self.dl.n, self.cache.free_bytes // batch[0].nbytes)
            if capacity >= min(self.dl.n, self.dl.bs):
                self.cache.tables[key] = _Activations(batch, capacity)
        if table := self._table(cut):
            table.put(indices, batch)


def _dense(x: Tensor) -> Tensor:
    return x if x.is_contiguous(memory_format=torch.channels_last) else x.contiguous()
