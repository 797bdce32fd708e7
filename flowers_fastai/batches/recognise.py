"""Reads a `Preprocessing` off a loader's transforms, or says which transform prevents it."""

import inspect
import math
from dataclasses import replace
from typing import Any

from fastai.data.core import Datasets, TfmdDL
from fastai.data.transforms import IntToFloatTensor, Normalize, ToTensor
from fastai.vision.augment import AffineCoordTfm, RandomResizedCrop, Resize
from fastai.vision.core import PILImage
from PIL import Image

from ..photos.preprocessing import Preprocessing, Triple
from ..support.errors import FlowersError
from .transforms import FixedView, OpenPhoto, RandomView

_INTERPOLATIONS: dict[int, Any] = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}


class NotEmbeddable(FlowersError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"The export cannot embed {what}. It takes photos opened by ImageBlock, one square Resize (crop or "
            "squish) or RandomResizedCrop, Normalize, and any transform that acts in training only."
        )


def preprocessing_of(dl: TfmdDL) -> Preprocessing:
    """What `dl` does to a photo outside training."""
    if not isinstance(dl.dataset, Datasets) or dl.dataset.n_inp != 1:
        raise NotEmbeddable(f"a {type(dl.dataset).__name__} that is not one photo and its label")
    if not opens_photos(opener := dl.dataset.tls[0].tfms.fs[-1]):
        raise NotEmbeddable(opener.name)
    result = replace(geometry_of(dl), mean=(0.0, 0.0, 0.0), std=(1.0, 1.0, 1.0))
    seen: list[type] = []
    for transform in (*_outside_training(dl.before_batch), *_outside_training(dl.after_batch)):
        if type(transform) is Normalize and seen == [IntToFloatTensor]:
            result = replace(result, mean=_triple(transform.mean), std=_triple(transform.std))
        elif isinstance(transform, AffineCoordTfm) and transform.cp_size in (None, (result.size, result.size)):
            continue  # Outside training it only resizes.
        elif type(transform) is not IntToFloatTensor or transform.div != 255 or seen:
            raise NotEmbeddable(f"the batch transform {_name(transform)}")
        seen.append(type(transform))
    if not seen:
        raise NotEmbeddable("batches without IntToFloatTensor")
    return result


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
    if isinstance(transform, OpenPhoto):
        return True
    methods = getattr(getattr(transform, "encodes", None), "methods", ())
    return any(method.implementation == PILImage.create for method in methods)


def describe(dl: TfmdDL) -> str | None:
    """Text that changes when a transform does; None if one of them is neither fastai's nor ours."""
    described = []
    for transform in (t for pipeline in (dl.after_item, dl.before_batch, dl.after_batch) for t in _real(pipeline)):
        if isinstance(transform, FixedView | RandomView) and type(transform).__module__ == FixedView.__module__:
            names = ["preprocessing", "augmentation"]
        elif type(transform).__module__.startswith("fastai.") and not hasattr(transform, "_name"):
            names = list(inspect.signature(type(transform).__init__).parameters)
        else:
            return None
        described.append((id(transform), [getattr(transform, name, None) for name in names]))
    return repr(described)


def _geometry(transform: Any) -> Preprocessing:
    if type(transform) is FixedView:
        return transform.preprocessing
    if type(transform) in (Resize, RandomResizedCrop):
        (width, height), interpolation = transform.size, _INTERPOLATIONS.get(transform.mode)
        method = getattr(transform, "method", None)
        if width == height and interpolation and method != "pad":
            if method:
                return Preprocessing(width, width, "trim" if method == "crop" else "squish", interpolation)
            return Preprocessing(width, width + 8 * math.ceil(width * transform.val_xtra / 8), "squish", interpolation)
    raise NotEmbeddable(f"the item transform {_name(transform)}")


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
