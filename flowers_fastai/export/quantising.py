"""An exported model in 8 bits."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx

from ..datasets.photo_set import Photo, PhotoSet
from ..inference.evaluate import evaluate_photos
from ..inference.onnx_classifier import OnnxClassifier
from ..inference.runtime import onnxruntime
from ..inference.seal import sealed, unsealed
from ..photos.decoding import Pixels
from ..support.errors import FlowersError
from ..support.parallel import batched
from .graph import FEATURES, WRAPPER

quantization = import_module(f"{onnxruntime.__name__}.quantization")

_CALIBRATION_PHOTOS = 128
_MAX_ACCURACY_LOSS = 0.01
_MAX_UNKNOWN_GAIN = 0.03
_MAX_CALIBRATION_GAIN = 0.03


class _Photos:
    """What the quantiser takes as a CalibrationDataReader."""

    def __init__(self, classifier: OnnxClassifier, photos: Sequence[Photo]) -> None:
        spread = photos[:: max(1, len(photos) // _CALIBRATION_PHOTOS)]
        self._batches: Iterator[list[Pixels]] = batched((classifier.prepare(photo.path) for photo in spread), 1)

    def get_next(self) -> dict[str, Pixels] | None:
        batch = next(self._batches, None)
        return {"image": np.stack(batch)} if batch else None


def quantise(content: bytes, photos: PhotoSet) -> bytes:
    """Takes the activations' ranges from training photos."""
    original, model = OnnxClassifier(content), onnx.load_from_string(unsealed(content))
    # The head and the features that the unknown-photo check reads cost little, and stay exact.
    exact = [
        node.name
        for node in model.graph.node
        if node.name.startswith(WRAPPER) or {"logits", *FEATURES} & set(node.output)
    ]
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # The quantiser gives advice through the root logger.
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_static(
                model,
                Path(folder, "int8.onnx"),
                _Photos(original, photos.split("train")),
                nodes_to_exclude=exact,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                reduce_range=True,  # Processors without VNNI overflow on full 8-bit weights.
                extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
            )
            return sealed(Path(folder, "int8.onnx").read_bytes())
    finally:
        logging.disable(disabled)


def check_quantised(original: bytes, quantised: bytes, photos: PhotoSet) -> tuple[float, float]:
    """Validation accuracy before and after. Refuses a result that does worse."""
    before, after = (
        evaluate_photos(OnnxClassifier(c), photos.split("valid") or photos.photos)[0] for c in (original, quantised)
    )
    for what, old, new, sign, limit in (
        ("accuracy", before.accuracy, after.accuracy, -1, _MAX_ACCURACY_LOSS),
        ("the share marked unknown", before.unknown_rate, after.unknown_rate, 1, _MAX_UNKNOWN_GAIN),
        ("calibration error", before.calibration_error, after.calibration_error, 1, _MAX_CALIBRATION_GAIN),
    ):
        if sign * (new - old) > limit:
            raise FlowersError(
                f"This model quantises badly: on validation, {what} goes from {old:.1%} to {new:.1%}. "
                "No INT8 file was kept; use model.onnx."
            )
    return before.accuracy, after.accuracy
