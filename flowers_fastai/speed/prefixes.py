"""Names what a network's frozen blocks compute, so that their output can be looked up."""

import zlib
from typing import NamedTuple

import torch
from torch import Tensor

from ..backbones.network import Network


class Prefix(NamedTuple):
    """The first `cut` blocks of a network, as a function."""

    cut: int
    checksum: int
    precision: str


class Checksums:
    """Of the weights' values: a tensor's version misses fused steps and BatchNorm.

    It keeps a copy of each block as last seen, since comparing is faster than summing and stays on the device.
    """

    def __init__(self) -> None:
        self._seen: dict[int, tuple[list[Tensor], int]] = {}

    def prefixes(self, network: Network, blocks: int, precision: str) -> list[Prefix]:
        """One for each cut up to `blocks`."""
        prefixes, checksum = [], zlib.crc32(str(network.fc.weight.device).encode())
        for cut, block in enumerate(network.sequence[:blocks], 1):
            own = self._of_block(cut, list(block.state_dict().values()))
            checksum = zlib.crc32(f"{type(block).__name__} {own}".encode(), checksum)
            prefixes.append(Prefix(cut, checksum, precision))
        return prefixes

    def _of_block(self, place: int, tensors: list[Tensor]) -> int:
        if place not in self._seen or not _all_equal(self._seen[place][0], tensors):
            checksum = 0
            for tensor in tensors:
                checksum = zlib.crc32(tensor.cpu().flatten().view(torch.uint8).numpy().data, checksum)
            self._seen[place] = [tensor.clone() for tensor in tensors], checksum
        return self._seen[place][1]


def _all_equal(old: list[Tensor], new: list[Tensor]) -> bool:
    return len(old) == len(new) and all(a.device == b.device and a.equal(b) for a, b in zip(old, new, strict=True))
