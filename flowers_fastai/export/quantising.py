"""An exported model in 8 bits. Each method is a form of the same network; `agreement` judges them."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto

from ..datasets.photo_set import Photo
from ..inference.onnx_classifier import OnnxClassifier
from ..inference.runtime import onnxruntime
from ..inference.seal import sealed, unsealed
from ..photos.decoding import Pixels
from .graph import FEATURES, WRAPPER
from .small_weights import store_in_8_bits

quantization = import_module(f"{onnxruntime.__name__}.quantization")

PRODUCTS, SOME_PRODUCTS = "8-bit matrix products", "8-bit matrix products after norms"
CONVOLUTIONS, SOME_CONVOLUTIONS = "8-bit convolutions", "8-bit convolutions but for the first and the depthwise"
WEIGHTS, MOST_WEIGHTS = "8-bit weights", "8-bit weights but for the most sensitive"
_CALIBRATION_PHOTOS = 128
_SPARED_SHARE = 0.1


def methods_for(content: bytes, has_photos: bool) -> list[str]:
    """Those that suit the model, the fastest first. Each spares more than the one before."""
    graph = onnx.load_from_string(content).graph
    sizes = {tensor.name: np.prod(tensor.dims) for tensor in graph.initializer}

    def weights_of(operator: str) -> int:
        return sum(sizes.get(n.input[1], 0) for n in graph.node if n.op_type == operator and not _stays_exact(n))

    if weights_of("MatMul") > weights_of("Conv"):
        return [PRODUCTS, SOME_PRODUCTS, WEIGHTS, MOST_WEIGHTS]
    return [CONVOLUTIONS, SOME_CONVOLUTIONS, WEIGHTS, MOST_WEIGHTS] if has_photos else [WEIGHTS, MOST_WEIGHTS]


def quantise(content: bytes, method: str, photos: Sequence[Photo] = ()) -> bytes:
    """Convolutions take the ranges of their activations from `photos`; the other methods need none."""
    model = onnx.load_from_string(unsealed(content))
    if method in (PRODUCTS, SOME_PRODUCTS):
        spared = _after_no_norm(model) if method == SOME_PRODUCTS else []
        model = _through(partial(quantization.quantize_dynamic, op_types_to_quantize=["MatMul"]), model, spared)
    elif method in (CONVOLUTIONS, SOME_CONVOLUTIONS):
        is_sparing = method == SOME_CONVOLUTIONS
        quantiser = partial(
            quantization.quantize_static,
            calibration_data_reader=_Photos(OnnxClassifier(content), photos),
            op_types_to_quantize=["Conv"] if is_sparing else None,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
        )
        model = _through(quantiser, model, _fragile_convolutions(model) if is_sparing else [])
    store_in_8_bits(model.graph, _SPARED_SHARE if method == MOST_WEIGHTS else 0.0)
    model.metadata_props.add(key="quantised", value=f'"{method}"')
    return sealed(model.SerializeToString())


def _through(quantiser: Callable[..., Any], model: ModelProto, spared: list[str]) -> ModelProto:
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # The quantiser gives advice through the root logger.
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantiser(
                model,
                file := Path(folder, "int8.onnx"),
                nodes_to_exclude=[*spared, *(node.name for node in model.graph.node if _stays_exact(node))],
                per_channel=True,
                weight_type=quantization.QuantType.QInt8,
                reduce_range=True,  # Processors without VNNI overflow on full 8-bit weights.
            )
            return onnx.load(file)
    finally:
        logging.disable(disabled)


def _stays_exact(node: NodeProto) -> bool:
    """The head and the features that the check for unknown photos reads cost little."""
    return node.name.startswith(WRAPPER) or not {"logits", *FEATURES}.isdisjoint(node.output)


def _after_no_norm(model: ModelProto) -> list[str]:
    """Without a norm before a product, a few large values can take up the whole range."""
    normalised = {node.output[0] for node in model.graph.node if node.op_type == "LayerNormalization"}
    return [node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[0] not in normalised]


def _fragile_convolutions(model: ModelProto) -> list[str]:
    """They sum so few values that rounding does not even out."""
    first, *others = (node for node in model.graph.node if node.op_type == "Conv")
    return [first.name, *(n.name for n in others if any(a.name == "group" and a.i > 1 for a in n.attribute))]


class _Photos:
    """What the quantiser takes as a CalibrationDataReader."""

    def __init__(self, classifier: OnnxClassifier, photos: Sequence[Photo]) -> None:
        spread = photos[:: max(1, len(photos) // _CALIBRATION_PHOTOS)]
        self._batches: Iterator[Pixels] = (classifier.prepare(photo.path)[None] for photo in spread)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(({"image": batch} for batch in self._batches), None)
