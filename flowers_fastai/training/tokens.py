"""The tokens that enter a transformer's last block, kept on disk. From them, that block trains in seconds."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..backbones.network import Network
from ..datasets.photo_set import Photo
from ..hardware.devices import arithmetic
from ..photos.preprocessing import Preprocessing
from ..settings.fields import MachineSettings
from ..tasks.arrays import Floats
from .extractor import Extractor
from .learner import TransferLearner


class Tokens(Extractor):
    """A row has a photo's tokens, and then its early features. Networks that differ only in later weights share it."""

    _kind = np.float16

    def __init__(self, network: Network, preprocessing: Preprocessing, machine: MachineSettings) -> None:
        self.block = self._stop = network.cut(network.last_block_layer)
        super().__init__(network, preprocessing, machine, stored=True)

    def of(self, photos: Sequence[Photo], mirrored: bool = False) -> tuple[Tensor, Tensor]:
        """A batch for the last block, and the early features."""
        rows = torch.from_numpy(self.rows(photos, mirrored=mirrored)).to(self._device)
        vectors = rows.float().unflatten(1, (-1, self._network.fc.in_features))
        return vectors[:, :-1], vectors[:, -1]

    def has_room(self, photos: int) -> bool:
        """Whether the cache can take that many more. If not, they are computed whenever they are needed."""
        tokens = self._network.embedding.stem.pos_embed.numel()  # type: ignore[union-attr,operator]
        return bool(self._store and self._store.has_room(photos * tokens))


class TokenExtractor(Extractor):
    """Gives the same features by way of the `tokens`, which so are there when the last block is to be tuned."""

    def __init__(self, network: Network, preprocessing: Preprocessing, machine: MachineSettings) -> None:
        super().__init__(network, preprocessing, machine, stored=True)
        self.tokens = Tokens(network, preprocessing, machine)

    @torch.no_grad()
    def _fresh_rows(self, photos: list[Photo], mirrored: bool) -> Iterable[Floats]:
        tokens, early = self.tokens.of(photos, mirrored)
        with arithmetic(self._device, self._precision, self._machine.accelerate):
            last = torch.cat([self._rest(batch) for batch in tokens.split(self._size)])
        rows: Floats = torch.cat([last.float(), early], dim=1).cpu().numpy()
        return rows

    @cached_property
    def _rest(self) -> nn.Module:
        return copy.deepcopy(nn.Sequential(*self._network.sequence[self.tokens.block :])).to(self._device).eval()


class TokenLearner(TransferLearner):
    """Trains the last block on photos as validation sees them. Its loaders give only their order and their labels."""

    tokens: Tokens

    def batches_of(self, dl: Any, *_: Any, **__: Any) -> tuple[int, Iterable[Any]]:
        return self.tokens.block, self._token_batches(dl)

    def _token_batches(self, dl: Any) -> Iterator[tuple[Tensor, ...]]:
        dl.randomize()
        for indices in dl.chunkify(dl.get_idxs()):
            yield self.tokens.of([dl.items[i] for i in indices])[0], *dl.targets_of(indices)
