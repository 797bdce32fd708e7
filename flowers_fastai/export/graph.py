"""Wraps a bare network in its preprocessing, its calibration and its check for unknown photos."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ..photos.preprocessing import Preprocessing
from ..tasks.calibration import Calibration
from ..tasks.task import Task

OPSET = 18
FEATURES = ("features", "middle_features")
WRAPPER = "flowers/"
_FLOAT, _INT = TensorProto.FLOAT, TensorProto.INT64
# A runtime's error quotes the name of the value that it could not compute.
_NEEDS_ANTIALIAS = "This runtime has no antialiased Resize. Use: flowers export RUN --portable"


class Builder:
    """Collects nodes. Among their inputs, text is the name of a value; anything else becomes a constant."""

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


def wrap(model: ModelProto, preprocessing: Preprocessing, calibration: Calibration, task: Task) -> None:
    """Turns `pixels -> logits, features` into `image -> probabilities, unknown`, in place.

    Where a photo may have several labels, a third output, `labels`, says which pass their thresholds.
    """
    before, after, graph = _preprocess(preprocessing), _judge(calibration, task), model.graph
    classes = len(task.classes)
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
    if task.multi_label:
        graph.output.append(helper.make_tensor_value_info("labels", TensorProto.BOOL, ["N", classes]))


def _preprocess(how: Preprocessing) -> Builder:
    """`Preprocessing.crop` in operators, with the same integer arithmetic."""
    op, image, axes = Builder("before"), "image", [1, 2]
    sides = op("Shape", image, start=1, end=3)
    sizes: Any = [how.resize] * 2
    if how.mode in ("trim", "pad"):
        image = _fastai_square(op, image, sides, how)
    elif how.mode != "squish":
        fitted = op("ReduceMin" if how.mode == "crop" else "ReduceMax", sides)
        sizes = op("Max", op("Div", op("Mul", sides, how.resize), fitted), 1)
    image = _resize(op, image, sizes, how)
    if how.mode in ("whole", "border"):
        lack, fill = op("Sub", how.resize, sizes), np.array(how.fill, np.float32)
        first = op("Div", lack, 2)
        margins = op("Concat", first, op("Sub", lack, first), axis=0)
        image = op("Add", op("Pad", op("Sub", op("Cast", image, to=_FLOAT), fill), margins, "", axes), fill)
    excess = op("Cast", op("Sub", op("Shape", image, start=1, end=3), how.size), to=_FLOAT)
    corner = op("Cast", op("Round", op("Div", excess, 2.0)), to=_INT)
    image = op("Slice", image, corner, op("Add", corner, how.size), axes)
    shape = _only_if_antialiased(op, [-1, 3, how.size, how.size], how)
    image = op("Reshape", op("Transpose", image, perm=[0, 3, 1, 2]), shape)
    normalise(op, op("Cast", image, to=_FLOAT), how)
    return op


def _resize(op: Builder, image: Any, sizes: Any, how: Preprocessing) -> str:
    mode = {"bilinear": "linear", "bicubic": "cubic"}[how.interpolation]
    as_pillow: dict[str, Any] = {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    return op("Resize", image, "", "", sizes, axes=[1, 2], mode=mode, **as_pillow)


def _only_if_antialiased(op: Builder, values: list[int], how: Preprocessing) -> str:
    """`values`, computed so that a runtime that ignores `antialias` fails, and does not give other answers.

    A bright row is shrunk to one pixel. Plain interpolation steps over it, and `values` cannot take a length of zero.
    All of this is constant, so it is worked out once, when the file is loaded.
    """
    probe = np.zeros((1, 8, 8, 1), np.uint8)
    probe[:, 1] = 255
    brightness = op("Reshape", op("Cast", _resize(op, probe, [1, 1], how), to=_INT), [1])
    return op("Reshape", values, op("Min", brightness, len(values)), allowzero=1, out=_NEEDS_ANTIALIAS)


def normalise(op: Builder, image: str, how: Preprocessing) -> None:
    """Makes `pixels` of float32 [N, 3, size, size], from 0 to 255."""
    mean, std = (255.0 * np.reshape(values, (3, 1, 1)) for values in (how.mean, how.std))
    op("Div", op("Sub", image, mean), std, out="pixels")


def _fastai_square(op: Builder, image: str, sides: str, how: Preprocessing) -> str:
    """Crops or pads to a square. It picks rows and columns by number, since Pad cannot reflect more than once."""
    exact_resize = op("Cast", how.resize, to=TensorProto.DOUBLE)
    length = op("Cast", op("ReduceMax" if how.mode == "pad" else "ReduceMin", sides, keepdims=0), to=TensorProto.DOUBLE)
    side = op("Max", op("Cast", op("Mul", op("Div", length, exact_resize), exact_resize), to=_INT), 1)
    for axis in (1, 2):
        last = op("Sub", op("Gather", sides, axis - 1), 1)
        start = op("Div", op("Sub", op("Add", last, 1), side), 2)
        places = op("Range", start, op("Add", start, side), 1)
        picked = nearest = op("Clip", places, 0, last)
        if how.padding == "reflect":
            period = op("Max", op("Mul", last, 2), 1)
            turn = op("Mod", places, period)
            picked = op("Min", turn, op("Sub", period, turn))
        image = op("Gather", image, picked, axis=axis)
        if how.padding == "constant":
            is_inside = op("Reshape", op("Equal", places, nearest), [-1, *[1] * (3 - axis)])
            image = op("Where", is_inside, image, np.uint8(0))
    return image


def _judge(calibration: Calibration, task: Task) -> Builder:
    """`Calibration.apply` in operators."""
    op, smoothing, check = Builder("after"), calibration.smoothing, calibration.unknown
    sharp = op(task.activation, op("Add", op("Mul", "logits", calibration.scale), calibration.bias))
    probabilities = op("Add", op("Mul", sharp, 1 - smoothing), smoothing / task.outcomes, out="probabilities")
    if task.multi_label:
        op("GreaterOrEqual", probabilities, calibration.thresholds, out="labels")
    similarities = []
    for depth, known, weight in zip(FEATURES, check.known, check.weights, strict=False):
        unit = op("Div", depth, op("Max", op("ReduceL2", depth, [1]), 1e-12))
        nearest = op("ReduceMax", op("MatMul", unit, op("Cast", known.T, to=_FLOAT)), [1], keepdims=0)
        similarities.append(op("Mul", nearest, weight))
    unsure = op("Less", op("ReduceMax", probabilities, [1], keepdims=0), check.min_confidence)
    op("Or", op("Less", op("Sum", *similarities), check.min_similarity), unsure, out="unknown")
    return op
