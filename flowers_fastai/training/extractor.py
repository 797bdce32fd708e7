"""Runs a network over photos as validation sees them, without a Learner."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched, chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..backbones.network import Network
from ..backbones.watching import middle_block, pooled, watched_modules, watching_features
from ..datasets.photo_set import Photo
from ..features.heads import Head
from ..features.store import FeatureStore
from ..hardware.devices import arithmetic, fast_layout, pick_device, pick_precision
from ..hardware.memory import heap_watch, keeping_freed_memory
from ..hardware.streams import map_in_streams
from ..photos.decoding import Pixels
from ..photos.preprocessing import Preprocessing
from ..settings.fields import MachineSettings
from ..speed.folding import fold_batchnorm
from ..support.errors import named
from ..support.parallel import thread_map
from ..tasks.arrays import Floats

Progress = Callable[[float], None] | None
"""Is told the share of the work that is done."""
_CPU_BATCH, _GPU_BATCH = 8, 128


class Pipeline(nn.Module):
    """From normalised pixels to the logits, and then the features that the check for unknown photos reads."""

    resampling: Tensor | None

    def __init__(self, network: nn.Module, resampling: Tensor | None) -> None:
        super().__init__()
        self.network, self.watched = network, watched_modules(network)
        self.register_buffer("resampling", resampling)

    def resized(self, pixels: Tensor) -> Tensor:
        return pixels if self.resampling is None else self.resampling @ pixels @ self.resampling.T

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        with watching_features(self.watched) as features:
            return self.network(self.resized(pixels)), *features


class _Backbone(Pipeline):
    """The features alone, or with `stop` what enters that block. It needs no hooks, so two threads may call it."""

    network: Network

    def __init__(self, network: Network, resampling: Tensor | None, stop: int | None) -> None:
        super().__init__(network, resampling)
        self._middle, self._stop = middle_block(network), stop

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        if not self._middle:
            return (pooled(self.network.run_blocks(self.resized(pixels))),)
        middle = self.network.run_blocks(self.resized(pixels), 0, self._middle)
        early = pooled(middle)  # Before a block changes it in place.
        last = self.network.run_blocks(middle, self._middle, self._stop)
        return last.flatten(1).float() if self._stop else pooled(last), early


class Extractor:
    """With `stored`, features are read from disk where an earlier pass has left them."""

    _stop: int | None = None
    _kind: type[np.floating] = np.float32

    def __init__(
        self,
        network: Network,
        preprocessing: Preprocessing,
        machine: MachineSettings,
        resampling: Tensor | None = None,
        stored: bool = False,
    ) -> None:
        self._network, self._how, self._machine, self._resampling = network, preprocessing, machine, resampling
        self._device = pick_device(machine.device)
        self._precision = pick_precision(self._device, machine.precision, machine.accelerate)
        self._layout = fast_layout(self._device) if machine.accelerate else torch.contiguous_format
        self._size = _CPU_BATCH if self._device.type == "cpu" else _GPU_BATCH
        is_stored = stored and machine.accelerate
        self._store = FeatureStore(self._form(), machine.cache_gb, self._kind) if is_stored else None

    def features(self, photos: Sequence[Photo], on_batch: Progress = None, mirrored: bool = False) -> list[Floats]:
        """For each depth that `watching_features` gives, a row for each photo. The first is what the head sees."""
        depths = np.split(self.rows(photos, on_batch, mirrored), [self._network.fc.in_features], axis=1)
        return [depth for depth in depths if depth.size]

    def rows(self, photos: Sequence[Photo], on_batch: Progress = None, mirrored: bool = False) -> Floats:
        """For each photo, its depths end to end."""
        store = None if mirrored else self._store
        rows = {i: row for i, photo in enumerate(photos) if store and (row := named(store.get, photo.path)) is not None}
        missing = [i for i in range(len(photos)) if i not in rows]
        with keeping_freed_memory() if self._machine.accelerate and missing else nullcontext():
            # Decoding takes turns with the model, whose threads would wait for each other on busy cores.
            for number, chunk in enumerate(batched(missing, 16 * self._size), 1):
                for i, row in zip(chunk, self._fresh_rows([photos[i] for i in chunk], mirrored), strict=True):
                    rows[i] = row.astype(self._kind, copy=False)
                    if store:
                        store.put(photos[i].path, row)
                heap_watch.after_batch()
                if on_batch:
                    on_batch(min(1.0, number * 16 * self._size / len(missing)))
        return np.stack([rows[i] for i in range(len(photos))])

    def count_missing(self, photos: Sequence[Photo]) -> int:
        """How many of the photos would have to be computed."""
        return sum(not self._store or not named(self._store.has, photo.path) for photo in photos)

    def _fresh_rows(self, photos: list[Photo], mirrored: bool) -> Iterable[Floats]:
        crops = list(thread_map(lambda photo: named(self._how.crop, photo.path), photos))
        compute = partial(self._compute, self._backbone, size=self._size, mirrored=mirrored)
        return chain.from_iterable(map_in_streams(compute, batched(crops, self._size), self._device))

    @torch.no_grad()
    def _compute(self, backbone: nn.Module, crops: list[Pixels], size: int, mirrored: bool) -> Floats:
        # Always a full batch: the kernel, and so the rounding, may depend on its size.
        pixels = normalised(np.stack(crops + crops[:1] * (size - len(crops))), self._how, self._device)
        with arithmetic(self._device, self._precision, self._machine.accelerate):
            depths = backbone((pixels.flip(3) if mirrored else pixels).contiguous(memory_format=self._layout))
        rows: Floats = torch.cat(depths, dim=1)[: len(crops)].cpu().numpy()
        return rows

    @cached_property
    def _backbone(self) -> nn.Module:
        backbone = _Backbone(copy.deepcopy(self._network), self._resampling, self._stop).cpu().eval()
        if self._machine.accelerate:
            sample = torch.randn(1, 3, self._how.size, self._how.size, generator=torch.Generator().manual_seed(0))
            backbone = fold_batchnorm(backbone, sample)
        return backbone.to(self._device, memory_format=self._layout)  # type: ignore[call-overload,no-any-return]

    def _form(self) -> str:
        digest = hashlib.sha256()
        for tensor in nn.Sequential(*self._network.sequence[: self._stop]).state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy().data)
        # Statistics that were read off a loader have been through float32.
        rounded: dict[str, Any] = {name: np.float32(getattr(self._how, name)) for name in ("mean", "std")}
        how = replace(self._how, **rounded)
        return f"{digest.hexdigest()} {how} {self._precision} {self._device.type}"


def head_of(network: Network) -> Head:
    """The network's last layer, as arrays."""
    return Head(network.fc.weight.numpy(force=True), network.fc.bias.numpy(force=True), penalty=0.0)


@torch.no_grad()
def give_head(network: Network, head: Head) -> None:
    """Makes a solved head the network's last layer."""
    network.fc.weight.copy_(torch.from_numpy(head.weight))
    network.fc.bias.copy_(torch.from_numpy(head.bias))


def normalised(batch: Pixels, how: Preprocessing, device: torch.device | None = None) -> Tensor:
    """A network's input, from crops of shape [N, size, size, 3]."""
    pixels = torch.from_numpy(batch).to(device).float().div_(255)
    return pixels.sub_(pixels.new_tensor(how.mean)).div_(pixels.new_tensor(how.std)).permute(0, 3, 1, 2)
