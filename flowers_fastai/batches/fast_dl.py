"""A fastai loader that reads decoded photos from the pixel store, without worker processes."""

import math
import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fastai.data.core import TfmdDL
from fastai.data.transforms import ToTensor
from fastai.torch_core import TensorImage, to_device
from fastai.vision.core import PILImage
from fasttransform import compose_tfms
from PIL import Image
from torch import Tensor

from ..photos.decoding import PhotoSource, Pixels, open_photo
from ..photos.pixel_store import PixelStore, content_hash
from ..support.errors import named
from ..support.parallel import thread_map
from ..support.seeds import derive_seed
from .device_views import DeviceViews
from .recognise import Detail, NotEmbeddable, describe, detail_needed, geometry_of, only_random_view
from .transforms import OpenPhoto


class FastDL(TfmdDL):
    """For training the store holds the whole photo, reduced; otherwise the exact crop."""

    store: PixelStore | None = None
    seed = 0
    view: int | None = None
    """While this is a number, a photo is augmented the same way each time; None draws anew."""
    order: Sequence[int] = ()
    """The items of the present pass, in turn."""
    augments_on_device = False
    _device_views: tuple[object, DeviceViews] | None = None
    _resolved: tuple[Any, list[PhotoSource], list[tuple[Any, ...]]] | None = None

    def __init__(self, dataset: Any, **loader_arguments: Any) -> None:
        super().__init__(dataset, **{**loader_arguments, "num_workers": 0})

    def new(self, dataset: Any = None, cls: Any = None, **loader_arguments: Any) -> Any:
        other = super().new(dataset, cls, **loader_arguments)
        other.store, other.seed, other.augments_on_device = self.store, self.seed, self.augments_on_device
        if dataset is None:
            other._resolved = self._resolved
        return other

    def __getstate__(self) -> dict[str, Any]:
        local = ("store", "view", "order", "augments_on_device", "_device_views", "_resolved")
        return {name: value for name, value in self.__dict__.items() if name not in local}

    @property
    def is_training(self) -> bool:
        return bool(self.dataset.split_idx == 0)

    @property
    def reads_photos(self) -> bool:
        """False after `test_dl` has stripped the opener, or when a transform follows it."""
        steps = self.dataset.tls[0].tfms.fs
        return bool(steps) and isinstance(steps[-1], OpenPhoto) and self.dataset.n_inp == 1

    def resolve(self) -> tuple[list[PhotoSource], list[tuple[Any, ...]]]:
        """Each item's photo, unopened, and its targets."""
        photos, *targets = self.dataset.tls
        if self._resolved is None or self._resolved[0] is not photos.items or len(self._resolved[1]) != len(photos):
            items = [row for _, row in photos.items.iterrows()] if hasattr(photos.items, "iterrows") else photos.items
            sources = [compose_tfms(item, photos.tfms.fs[:-1], split_idx=self.dataset.split_idx) for item in items]
            self._resolved = photos.items, sources, [tuple(t[i] for t in targets) for i in range(len(photos))]
        return self._resolved[1:]

    def identity(self) -> int | None:
        """Equal while the loader gives the same pixels for a view. None when that cannot be known."""
        sources, transforms = self.resolve()[0], describe(self)
        paths = [source for source in sources if isinstance(source, str | os.PathLike)]
        if transforms is None or len(paths) < len(sources):
            return None
        return hash((transforms, self.is_training, self.seed, *(named(content_hash, path) for path in paths)))

    def get_idxs(self) -> Sequence[int]:
        order: Sequence[int] = super().get_idxs()
        self.order = order
        return order

    def before_iter(self) -> None:
        super().before_iter()
        usable = self.augments_on_device and self.is_training and self.reads_photos
        if not (usable and (transform := only_random_view(self)) and (identity := self.identity()) is not None):
            self._device_views = None
        elif not self._device_views or self._device_views[0] != (identity, self.device):
            self._device_views = (identity, self.device), DeviceViews(transform, self._pixels, self.n, self.device)

    def create_batches(self, indices: Iterable[int]) -> Iterator[Any]:
        yield from map(self._collated, self.chunkify(indices)) if self.reads_photos else super().create_batches(indices)

    def batch_of(self, indices: Sequence[int]) -> Any:
        """The finished batch that iterating would give for these items."""
        return self.after_batch(to_device(self._collated(indices), self.device))

    def targets_of(self, indices: Sequence[int]) -> list[Tensor]:
        targets = self.resolve()[1]
        columns = zip(*(targets[i] for i in indices), strict=True)
        return [torch.stack([y.as_subclass(Tensor) for y in column]).as_subclass(type(column[0])) for column in columns]

    def _collated(self, indices: Sequence[int]) -> Any:
        if self._device_views:
            return TensorImage(self._device_views[1].batch(indices, self._drawing)), *self.targets_of(indices)
        targets, is_cropped = self.resolve()[1], self._form()[0] and not self.is_training
        samples = []
        for i, pixels in zip(indices, self._pixels(indices), strict=True):
            if is_cropped:
                samples.append((TensorImage(torch.from_numpy(pixels.copy()).permute(2, 0, 1)), *targets[i]))
            else:
                with self._drawing(i):
                    samples.append(self.after_item((PILImage(Image.fromarray(pixels)), *targets[i])))
        return self.do_batch(samples)

    def _pixels(self, indices: Sequence[int]) -> Iterator[Pixels]:
        sources, (form, make) = self.resolve()[0], self._form()

        def read(source: Any) -> Pixels:
            if self.store and form and isinstance(source, str | os.PathLike):
                return self.store.get(Path(source), form, make)
            return make(source)

        return thread_map(partial(named, read), [sources[i] for i in indices])

    def _form(self) -> tuple[str | None, Callable[[PhotoSource], Pixels]]:
        """What is read of a photo, and its name in the store; None for what is not worth storing."""
        if self.is_training and (detail := detail_needed(self)):
            return repr(detail), partial(_reduced, detail)
        with suppress(NotEmbeddable):
            if not self.is_training and any(type(transform) is ToTensor for transform in self.after_item.fs):
                geometry = geometry_of(self)
                return repr(geometry), geometry.crop
        return None, lambda source: np.asarray(open_photo(source))

    @contextmanager
    def _drawing(self, index: int) -> Iterator[None]:
        if self.view is None:
            yield
            return
        state = random.getstate()
        random.seed(derive_seed(self.seed, self.view, index))
        try:
            yield
        finally:
            random.setstate(state)


def _reduced(detail: Detail, source: PhotoSource) -> Pixels:
    """As small as leaves every training crop at least the pixels that it is resized to."""
    photo = open_photo(source, at_least=max(2 * detail.short_side, detail.mean_side))
    scale = min(1, max(detail.short_side / min(photo.size), detail.mean_side / math.sqrt(math.prod(photo.size))))
    width, height = (max(1, round(length * scale)) for length in photo.size)
    return np.asarray(photo.resize((width, height), Image.Resampling.BICUBIC))
