"""The DataBlock, and DataLoaders for Flowers102, for a user's photos and for a user's own DataBlock."""

import copy
import random
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from fastai.data.block import CategoryBlock, DataBlock, MultiCategoryBlock, TransformBlock
from fastai.data.core import DataLoaders
from fastai.data.transforms import IntToFloatTensor, Normalize
from fastai.vision.core import PILImage
from fastcore.foundation import L

import fastai.vision.data  # noqa: F401  # isort: skip  # Registers show_batch for images.

from ..backbones.catalogue import preprocessing_for
from ..datasets.announce import announce_data
from ..datasets.photo_set import SPLITS, Photo, PhotoSet
from ..datasets.prepare import prepare_photos
from ..datasets.sources import DataSource
from ..hardware.devices import pick_device
from ..photos.pixel_store import PixelStore, content_hash
from ..photos.preprocessing import Preprocessing
from ..settings.checking import make_settings, with_changes
from ..settings.fields import Settings
from ..support.errors import UsageError
from .fast_dl import FastDL
from .labels import check_validation_labels, targets_in, task_of
from .transforms import Augmentation, FixedView, OpenPhoto, RandomView

_BATCH_SIZE = 32
_MIN_STEPS = 8
_GPU_VALIDATION = 4  # On a CPU, a larger batch only leaves the processor's cache.


class PhotoLoaders(DataLoaders):
    """Training, validation and test loaders, with what they were made from. An exported Learner drops both."""

    photos: PhotoSet | None = None
    settings: Settings | None = None


def flowers_dls(data_dir: str | Path = "data", **settings: Any) -> PhotoLoaders:
    """Flowers102 with its official splits: `dls.train`, `dls.valid`, and `dls[2]` for the test."""
    return image_dls("flowers102", data_dir=data_dir, **settings)


def image_dls(data: DataSource, **settings: Any) -> PhotoLoaders:
    """Loaders over a folder, an archive, a table or a DataFrame. Any setting may be given by name."""
    chosen = make_settings(settings)
    if isinstance(data, str | Path):
        chosen = chosen.model_copy(update={"data": str(data)})
    photos = prepare_photos(data, chosen)
    announce_data(photos)
    return loaders_for(photos, chosen)


def photo_block(photos: PhotoSet, preprocessing: Preprocessing, augmentation: Augmentation) -> DataBlock:
    """The DataBlock whose items are `Photo`s."""
    labels = (
        MultiCategoryBlock(vocab=photos.classes) if photos.multi_label else CategoryBlock(photos.classes, sort=False)
    )
    return DataBlock(
        blocks=(TransformBlock(OpenPhoto(), batch_tfms=IntToFloatTensor), labels),
        get_x=attrgetter("path"),
        get_y=labels_of if photos.multi_label else attrgetter("label"),
        splitter=by_split,
        item_tfms=[RandomView(preprocessing, augmentation), FixedView(preprocessing)],
        batch_tfms=Normalize.from_stats(preprocessing.mean, preprocessing.std, cuda=False),
    )


def labels_of(photo: Photo) -> list:  # type: ignore[type-arg]
    """fastai would take a tuple for several items, and cannot read `list[str]` in the annotation."""
    return list(photo.labels)


def by_split(photos: Sequence[Photo]) -> list[list[int]]:
    """The DataBlock's splitter: the positions of the training, validation and test photos."""
    return [[i for i, photo in enumerate(photos) if photo.split == split] for split in SPLITS]


def loaders_for(photos: PhotoSet, settings: Settings) -> PhotoLoaders:
    """Training, validation and test loaders over photos that are already split."""
    block = photo_block(photos, preprocessing_for(settings), Augmentation.of(settings))
    # A small set needs more than a step or two an epoch to learn anything.
    batch_size = settings.batch_size or min(_BATCH_SIZE, max(4, len(photos.split("train")) // _MIN_STEPS))
    dls = _fast_dls(block, photos.photos, settings, bs=batch_size)
    dls.photos, dls.settings = photos, settings
    return dls


def fast_dls(block: DataBlock, source: Any, **loader_arguments: Any) -> PhotoLoaders:
    """`block.dataloaders(source)`, on the pixel store and ready for the prefix cache. `block` is not changed."""
    return _fast_dls(block, source, Settings(), **loader_arguments)


def _fast_dls(block: DataBlock, source: Any, settings: Settings, bs: int = _BATCH_SIZE, **more: Any) -> PhotoLoaders:
    block = copy.copy(block)
    block.type_tfms = L(L(OpenPhoto() if t == PILImage.create else t for t in steps) for steps in block.type_tfms)
    if not any(isinstance(step, OpenPhoto) for step in block.type_tfms[0]):
        raise UsageError("fast_dls needs a DataBlock whose first block is ImageBlock.")
    datasets = block.datasets(source)
    given = {**block.dls_kwargs, **more}
    named = given.pop("device", None)
    device = pick_device(settings.device) if named is None else torch.device(named)
    on_gpu = settings.accelerate and device.type == "cuda"
    arguments = {"device": device, "val_bs": bs * (_GPU_VALIDATION if on_gpu else 1), **given}
    # fastai drops an incomplete last batch, which spares BatchNorm a batch of one but may leave no batch at all.
    plain = datasets.dataloaders(
        bs=min(bs, len(datasets.train)),
        dl_type=FastDL,
        after_item=block.item_tfms,
        after_batch=block.batch_tfms,
        **arguments,
    )
    store = PixelStore(settings.cache_gb) if settings.accelerate else None
    for dl in plain.loaders:
        dl.store, dl.seed, dl.rng = store, settings.seed, random.Random(settings.seed)
        dl.augments_on_device = on_gpu
    return PhotoLoaders(*plain.loaders, path=plain.path, device=plain.device)


def photos_of(dls: DataLoaders) -> PhotoSet:
    """The photos behind any of our loaders."""
    if isinstance(dls, PhotoLoaders) and dls.photos:
        return dls.photos
    if not (isinstance(dls.train, FastDL) and dls.train.reads_photos):
        raise UsageError("This needs loaders from flowers_dls, image_dls or fast_dls.")
    task = task_of(dls)
    photos = [
        Photo(Path(source).absolute(), task.names(row), split, sha256=content_hash(source))
        for dl, split in zip(dls.loaders, SPLITS, strict=False)
        for source, row in zip(dl.resolve()[0], targets_in(dl.dataset, len(task.classes)), strict=True)
    ]
    return PhotoSet("photos", photos, list(task.classes), multi_label=task.multi_label)


def adapt_loaders(dls: DataLoaders, changes: dict[str, Any]) -> tuple[DataLoaders, Settings]:
    """The loaders' settings with `changes`, and loaders that suit those: the same ones where they already do."""
    if isinstance(dls, PhotoLoaders) and dls.photos and dls.settings:
        settings = with_changes(dls.settings, changes)
        same = _loader_settings(settings) == _loader_settings(dls.settings)
        return dls if same else loaders_for(dls.photos, settings), settings
    check_validation_labels(dls)
    # A user's own DataBlock keeps its sizes and its augmentation, and gets the backbone's statistics.
    settings = make_settings({"image_size": max(dls.valid.one_batch()[0].shape[-2:]), **changes})
    wanted = preprocessing_for(settings)
    normalize = Normalize.from_stats(wanted.mean, wanted.std, cuda=False)
    present = [t for t in dls.valid.after_batch.fs if isinstance(t, Normalize)]
    if present and all(torch.allclose(getattr(present[0], n).cpu(), getattr(normalize, n)) for n in ("mean", "std")):
        return dls, settings
    loaders = [
        dl.new(after_batch=[*(t for t in dl.after_batch.fs if t not in present), normalize]) for dl in dls.loaders
    ]
    return type(dls)(*loaders, path=dls.path, device=dls.device), settings


def _loader_settings(settings: Settings) -> tuple[object, ...]:
    machine = settings.batch_size, settings.seed, settings.device, settings.accelerate
    return preprocessing_for(settings), Augmentation.of(settings), *machine
