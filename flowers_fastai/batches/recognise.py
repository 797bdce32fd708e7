"""Reads a `Preprocessing` off a loader's transforms, or says which transform prevents it."""

import inspect
import math
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from fastai.data.core import Datasets, TfmdDL
from fastai.data.transforms import IntToFloatTensor, Normalize, ToTensor
from fastai.torch_core import TensorImage
from fastai.vision.augment import AffineCoordTfm, RandomResizedCrop, RandomResizedCropGPU, Resize
from fastai.vision.core import PILImage
from PIL import Image
from torch import Tensor

from ..photos.preprocessing import Preprocessing, Triple
from ..support.errors import FlowersError
from .transforms import FixedView, OpenPhoto, RandomView

_INTERPOLATIONS: dict[int, Any] = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}
_PADDINGS: dict[str, Any] = {"reflection": "reflect", "border": "edge", "zeros": "constant"}
_BATCH_RESIZES = (AffineCoordTfm, RandomResizedCropGPU)
_HEADROOM = 1.43  # Resizing twice softens a photo, unless the first step leaves it well above the final size.


class Detail(NamedTuple):
    """The fewest pixels that a photo must keep."""

    short_side: int
    mean_side: int
    """The root of its area."""


class NotEmbeddable(FlowersError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"The export cannot embed {what}. It takes photos opened by ImageBlock, one square Resize or "
            "RandomResizedCrop, aug_transforms, Normalize, and any transform that acts in training only."
        )


def preprocessing_of(dl: TfmdDL) -> Preprocessing:
    """What `dl` does to a photo outside training, but for a resize of whole batches."""
    if not isinstance(dl.dataset, Datasets) or dl.dataset.n_inp != 1:
        raise NotEmbeddable(f"a {type(dl.dataset).__name__} that is not one photo and its label")
    if not opens_photos(opener := dl.dataset.tls[0].tfms.fs[-1]):
        raise NotEmbeddable(opener.name)
    result = replace(geometry_of(dl), mean=(0.0, 0.0, 0.0), std=(1.0, 1.0, 1.0))
    seen: list[type] = []
    for transform in (*_outside_training(dl.before_batch), *_outside_training(dl.after_batch)):
        if type(transform) is Normalize and seen == [IntToFloatTensor]:
            result = replace(result, mean=_triple(transform.mean), std=_triple(transform.std))
        elif isinstance(transform, _BATCH_RESIZES) and seen and _is_square(transform):
            continue  # Outside training it only resizes, which `resampling_of` reads.
        elif type(transform) is not IntToFloatTensor or transform.div != 255 or seen:
            raise NotEmbeddable(f"the batch transform {_name(transform)}")
        seen.append(type(transform))
    if not seen:
        raise NotEmbeddable("batches without IntToFloatTensor")
    return result


@torch.no_grad()
def resampling_of(dl: TfmdDL) -> Tensor | None:
    """The matrix M for which `M @ pixels @ M.T` is the resize of whole batches, as in fastai's presizing; or None.

    It is measured, by sending each row of pixels alone through the transforms.
    """
    size = geometry_of(dl).size
    resizes = [t for t in _outside_training(dl.after_batch) if isinstance(t, _BATCH_RESIZES)]
    if all(t.size in (None, size, (size, size)) and getattr(t, "valid_scale", 1) == 1 for t in resizes):
        return None
    columns = []
    for rows in torch.eye(size).split(64):
        probe = TensorImage(rows[None, :, :, None].expand(-1, -1, -1, size))
        for transform in resizes:
            probe = transform(probe, split_idx=1)
        columns.append(probe.as_subclass(Tensor)[0, :, :, 0])
    return torch.cat(columns).T.contiguous()


def detail_needed(dl: TfmdDL) -> Detail | None:
    """What the training crops need of a photo. None if a transform that we do not know may need all of it."""
    steps = [t for t in _real(dl.after_item) if t.split_idx != 1 and type(t) is not ToTensor]
    if len(steps) != 1 or type(step := steps[0]) not in (RandomView, Resize, RandomResizedCrop):
        return None
    if isinstance(step, RandomView):
        size, area, aspect = step.preprocessing.size, step.augmentation.zoom**-2, step.augmentation.stretch
    else:
        narrowest, widest = getattr(step, "ratio", (1, 1))
        size, area, aspect = max(step.size), getattr(step, "min_scale", 1), max(widest, 1 / narrowest)
    return Detail(round(_HEADROOM * size), math.ceil(size * math.sqrt(aspect / max(area, 1e-6))))


def geometry_of(dl: TfmdDL) -> Preprocessing:
    """The resize and crop alone."""
    found = [_geometry(transform) for transform in _outside_training(dl.after_item) if type(transform) is not ToTensor]
    if len(found) != 1:
        raise NotEmbeddable(f"item transforms with {len(found)} resizes")
    return found[0]


def only_random_view(dl: TfmdDL) -> RandomView | None:
    """If a training photo meets nothing else before it is in a batch."""
    steps = [t for t in (*_real(dl.after_item), *_real(dl.before_batch)) if type(t) not in (FixedView, ToTensor)]
    return steps[0] if [type(step) for step in steps] == [RandomView] else None


def opens_photos(transform: Any) -> bool:
    """Whether it is ImageBlock's opener, or ours."""
    if isinstance(transform, OpenPhoto):
        return True
    methods = getattr(getattr(transform, "encodes", None), "methods", ())
    return any(method.implementation == PILImage.create for method in methods)


def describe(dl: TfmdDL) -> str | None:
    """Text that changes when a transform does; None if one of them is neither fastai's nor ours."""
    transforms = [t for pipeline in (dl.after_item, dl.before_batch, dl.after_batch) for t in _real(pipeline)]
    described = [(id(transform), arguments_of(transform)) for transform in transforms]
    return None if any(arguments is None for _, arguments in described) else repr(described)


def arguments_of(transform: Any) -> list[Any] | None:
    """What a transform of fastai's or ours was made with. None for any other."""
    if type(transform) in (FixedView, RandomView):
        names = ["preprocessing", "augmentation"]
    elif type(transform).__module__.startswith("fastai.") and not hasattr(transform, "_name"):
        names = list(inspect.signature(type(transform).__init__).parameters)
    else:
        return None
    return [getattr(transform, name, None) for name in names]


def _geometry(transform: Any) -> Preprocessing:
    if type(transform) is FixedView:
        return transform.preprocessing
    if type(transform) in (Resize, RandomResizedCrop):
        (width, height), interpolation = transform.size, _INTERPOLATIONS.get(transform.mode)
        method = getattr(transform, "method", None)
        if width == height and interpolation:
            if method == "pad":
                return Preprocessing(width, width, "pad", interpolation, padding=_PADDINGS[transform.pad_mode])
            if method:
                return Preprocessing(width, width, "trim" if method == "crop" else "squish", interpolation)
            return Preprocessing(width, width + 8 * math.ceil(width * transform.val_xtra / 8), "squish", interpolation)
    raise NotEmbeddable(f"the item transform {_name(transform)}")


def _is_square(transform: Any) -> bool:
    return transform.size is None or isinstance(transform.size, int) or len(set(transform.size)) == 1


def _real(pipeline: Any) -> list[Any]:
    return [transform for transform in pipeline.fs if transform.name != "noop"]


def _outside_training(pipeline: Any) -> list[Any]:
    # An AffineCoordTfm overwrites its split_idx with that of the last batch.
    return [t for t in _real(pipeline) if t.split_idx != 0 or isinstance(t, AffineCoordTfm)]


def _name(transform: Any) -> str:
    shown = {key: getattr(transform, key) for key in ("size", "method") if hasattr(transform, key)}
    name = getattr(transform, "_name", type(transform).__name__)
    return f"{name}({', '.join(f'{key}={value}' for key, value in shown.items())})" if shown else name


def _triple(values: Any) -> Triple:
    red, green, blue = values.flatten().expand(3).tolist()
    return red, green, blue
