"""Chooses the 8-bit form of a run's model: for `flowers export --int8`, and under `--max-mb`."""

import math
import time
from collections.abc import Sequence
from statistics import median

from ..datasets.photo_set import Photo, PhotoSet
from ..export.agreement import Agreement, Original
from ..export.quantising import methods_for, quantise
from ..inference.onnx_classifier import OnnxClassifier
from ..runs.folder import RunFolder
from ..runs.records import FormRecord
from ..support.errors import FlowersError
from ..support.terminal import say
from ..support.wording import counted

FP32 = "fp32"
_TIMED_PHOTOS = 31


def in_int8(folder: RunFolder, content: bytes, photos: PhotoSet) -> bytes:
    """`content` is the run's model.onnx, which may be in 8 bits already."""
    if (form := folder.metrics.shipped_form) and form.method != FP32:
        say(f"model.onnx has {form.method} already.")
        return content
    small, method, agreement = _first_that_agrees(content, photos.photos, ranges_from=photos.split("train"))
    say(
        f"With {method}, {agreement.same:.1%} of the answers on {counted(agreement.photos, 'photo')} are the same; "
        f"{len(content) / 1e6:.1f} MB to {len(small) / 1e6:.1f} MB."
    )
    return small


def within(max_mb: float, content: bytes, photos: Sequence[Photo]) -> tuple[bytes, str]:
    """The model itself if it fits, or else its fastest form that fits and agrees with it; and that form's method."""
    if len(content) <= max_mb * 1e6:
        return content, FP32
    return _first_that_agrees(content, photos, max_mb=max_mb)[:2]


def in_form(content: bytes, method: str) -> bytes:
    """An fp32 export in a form that `within` chose, for which no photo is needed."""
    return content if method == FP32 else quantise(content, method)


def form_record(stage: str, method: str, content: bytes, valid_score: float, photos: PhotoSet) -> FormRecord:
    """Times the file on a few photos."""
    classifier, seconds = OnnxClassifier(content), []
    for photo in photos.split("train")[:_TIMED_PHOTOS]:
        began = time.perf_counter()
        classifier.predict(photo.path)
        seconds.append(time.perf_counter() - began)
    size, speed = len(content) / 1e6, 1000 * median(seconds)
    return FormRecord(stage=stage, method=method, megabytes=size, valid_score=valid_score, milliseconds=speed)


def _first_that_agrees(
    content: bytes, photos: Sequence[Photo], ranges_from: Sequence[Photo] = (), max_mb: float = math.inf
) -> tuple[bytes, str, Agreement]:
    original, faults = Original(OnnxClassifier(content), photos), []
    for method in methods_for(content, has_photos=bool(ranges_from)):
        small = quantise(content, method, ranges_from)
        if len(small) > max_mb * 1e6:
            faults.append(f"with {method}, it takes {len(small) / 1e6:.1f} MB")
        elif (agreement := original.compare(OnnxClassifier(small))).fault:
            faults.append(f"with {method}, {agreement.fault}")
        else:
            return small, method, agreement
    if max_mb < math.inf:
        raise FlowersError(f"This model cannot be brought under {max_mb:g} MB: {faults[-1]}. Raise --max-mb.")
    raise FlowersError(f"This model quantises badly: even {faults[-1]}. No INT8 file was kept; use model.onnx.")
