"""Wraps a bare network in its preprocessing, its calibration and its check for unknown photos."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ..photos.preprocessing import PAD_GREY, Preprocessing
from ..tasks.calibration import Calibration

OPSET = 18
FEATURES = ("features", "middle_features")
WRAPPER = "flowers/"
_FLOAT, _INT = TensorProto.FLOAT, TensorProto.INT64


class _Builder:
    """Text is the name of a value; anything else becomes a constant."""

    def __init__(self, part: str) -> None:
        self._prefix = f"{WRAPPER}{part}/"
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, out: str | None = None, **attributes: Any) -> str:
        name = f"{self._prefix}{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [out or name], name, **attributes))
        return out or name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"{self._prefix}constant{len(self.constants)}"))
        return self.constants[-1].name


def wrap(model: ModelProto, preprocessing: Preprocessing, calibration: Calibration, classes: int) -> None:
    """Turns `pixels -> logits, features` into `image -> probabilities, unknown`, in place."""
    before, after, graph = _preprocess(preprocessing), _judge(calibration, classes), model.graph
    network = list(graph.node)
    graph.ClearField("node")
    graph.node.extend([*before.nodes, *network, *after.nodes])
    graph.initializer.extend([*before.constants, *after.constants])
    graph.value_info.extend([*graph.input, *graph.output])
    graph.ClearField("input")
    graph.ClearField("output")
    graph.input.append(helper.make_tensor_value_info("image", TensorProto.UINT8, ["N", "H", "W", 3]))
    graph.output.append(helper.make_tensor_value_info("probabilities", _FLOAT, ["N", classes]))
    graph.output.append(helper.make_tensor_value_info("unknown", TensorProto.BOOL, ["N"]))


def _preprocess(how: Preprocessing) -> _Builder:
    """`Preprocessing.crop` in operators, with the same integer arithmetic."""
    op, image, axes = _Builder("before"), "image", [1, 2]
    sides = op("Shape", image, start=1, end=3)
    sizes: Any = [how.resize] * 2
    if how.mode == "trim":
        short = op("ReduceMin", sides)
        corner = op("Div", op("Sub", sides, short), 2)
        image = op("Slice", image, corner, op("Add", corner, short), axes)
    elif how.mode != "squish":
        fitted = op("ReduceMin" if how.mode == "crop" else "ReduceMax", sides)
        sizes = op("Max", op("Div", op("Mul", sides, how.resize), fitted), 1)
    mode = {"bilinear": "linear", "bicubic": "cubic"}[how.interpolation]
    image = op("Resize", image, "", "", sizes, axes=axes, mode=mode, antialias=1, cubic_coeff_a=-0.5, exclude_outside=1)
    if how.mode == "whole":
        lack = op("Sub", how.resize, sizes)
        first = op("Div", lack, 2)
        image = op("Pad", image, op("Concat", first, op("Sub", lack, first), axis=0), np.uint8(PAD_GREY), axes)
    excess = op("Cast", op("Sub", op("Shape", image, start=1, end=3), how.size), to=_FLOAT)
    corner = op("Cast", op("Round", op("Div", excess, 2.0)), to=_INT)
    image = op("Slice", image, corner, op("Add", corner, how.size), axes)
    image = op("Reshape", op("Transpose", image, perm=[0, 3, 1, 2]), [-1, 3, how.size, how.size])
    mean, std = (255.0 * np.reshape(values, (3, 1, 1)) for values in (how.mean, how.std))
    op("Div", op("Sub", op("Cast", image, to=_FLOAT), mean), std, out="pixels")
    return op


def _judge(calibration: Calibration, classes: int) -> _Builder:
    """`Calibration.apply` in operators."""
    op, doubt = _Builder("after"), calibration.doubt
    sharp = op("Softmax", op("Div", "logits", calibration.temperature), axis=1)
    probabilities = op("Add", op("Mul", sharp, 1 - doubt), doubt / classes, out="probabilities")
    similarities = []
    for depth, known, weight in zip(FEATURES, calibration.known, calibration.weights, strict=False):
        unit = op("Div", depth, op("Max", op("ReduceL2", depth, [1]), 1e-12))
        nearest = op("ReduceMax", op("MatMul", unit, op("Cast", known.T, to=_FLOAT)), [1], keepdims=0)
        similarities.append(op("Mul", nearest, weight))
    unsure = op("Less", op("ReduceMax", probabilities, [1], keepdims=0), calibration.min_confidence)
    op("Or", op("Less", op("Sum", *similarities), calibration.min_similarity), unsure, out="unknown")
    return op
