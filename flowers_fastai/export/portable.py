"""An exported model without its resize, in operators that OpenVINO, OpenCV and ONNX Runtime compute alike."""

from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ..inference.seal import sealed, unsealed
from ..photos.preprocessing import Preprocessing
from .facts import facts_of
from .graph import Builder, normalise
from .variants import from_pixels

_FLOAT = TensorProto.FLOAT
_NARROW = (TensorProto.INT8, TensorProto.UINT8, TensorProto.FLOAT16)


def portable_model(content: bytes) -> bytes:
    """Takes `image`, uint8 [1, size, size, 3], and has the outputs of `content`. Weights of 8 bits stay so."""
    whole = onnx.load_from_string(unsealed(content))
    model = from_pixels(whole, [output.name for output in whole.graph.output])
    _take_one_crop(model.graph, Preprocessing.from_stored(facts_of(whole)["preprocessing"]))
    _compute_in_floats(model.graph)
    _fold_constants(model)
    _halve_gelu_last(model.graph)
    return sealed(model.SerializeToString())


def _take_one_crop(graph: GraphProto, how: Preprocessing) -> None:
    op = Builder("before")
    normalise(op, op("Transpose", op("Cast", "image", to=_FLOAT), perm=[0, 3, 1, 2]), how)
    op.nodes.extend(graph.node)
    _rebuild(graph, op)
    graph.ClearField("value_info")  # Those shapes have a free batch size.
    graph.input[0].CopyFrom(helper.make_tensor_value_info("image", TensorProto.UINT8, [1, how.size, how.size, 3]))
    for output in graph.output:
        output.type.tensor_type.shape.dim[0].dim_value = 1


def _compute_in_floats(graph: GraphProto) -> None:
    """Widens 8-bit weights and stops rounding the activations, which no two runtimes do alike."""
    op, stored = Builder("floats"), {tensor.name: tensor for tensor in graph.initializer}

    def value(name: str) -> np.ndarray:
        return numpy_helper.to_array(stored[name]) if name else np.zeros((), np.uint8)

    def as_floats(weights: str, out: str | None = None) -> str:
        # OpenVINO takes a single Cast as leave to round the activations.
        return op("Cast", op("Cast", weights, to=TensorProto.INT32), to=_FLOAT, out=out)

    def widened(weights: str, zero: np.ndarray) -> str:
        floats = as_floats(weights)
        return op("Sub", floats, zero.astype(np.float32)) if zero.any() else floats

    for node in graph.node:
        x, second, third, fourth = [*node.input, "", "", "", ""][:4]
        out = node.output[0]
        match node.op_type:
            case "Cast" if x in stored and stored[x].data_type == TensorProto.INT8:
                as_floats(x, out)
            case "DynamicQuantizeLinear":
                op("Identity", x, out=out)
                op("Identity", 1.0, out=node.output[1])  # The scale.
            case "MatMulInteger":
                op("MatMul", x, widened(second, value(fourth)), out=out)
            case "QuantizeLinear":  # Its range may stand in for a Relu.
                scale, zero = float(value(second)), value(third)
                limits = np.iinfo(zero.dtype)
                op("Clip", x, scale * (limits.min - int(zero)), scale * (limits.max - int(zero)), out=out)
            case "DequantizeLinear" if x in stored:
                scales, zeros = (_along_axis(value(name), node, len(stored[x].dims)) for name in (second, third))
                op("Mul", widened(x, zeros), scales, out=out)
            case "DequantizeLinear":
                op("Identity", x, out=out)
            case _:
                op.nodes.append(node)
    _rebuild(graph, op)


def _along_axis(values: np.ndarray, node: NodeProto, rank: int) -> np.ndarray:
    """A value for each channel, in the shape that broadcasts over the node's weights."""
    axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
    return values.reshape(-1, *[1] * (rank - 1 - axis % rank)) if values.size > 1 else values.reshape(())


def _fold_constants(model: ModelProto) -> None:
    """Works out all that does not depend on the photo, shapes above all. Weights stay as narrow as they are stored."""
    from onnxscript import optimizer  # It takes a second to import.

    def fold(but_for: set[str]) -> None:
        def should_fold(node: Any) -> bool:
            return not (node.op_type == "Cast" and node.inputs[0].name in but_for)

        optimizer.fold_constants(model, onnx_shape_inference=True, should_fold=should_fold)
        optimizer.remove_unused_nodes(model)

    narrow = {t.name for t in model.graph.initializer if t.data_type in _NARROW and len(t.dims) > 1}
    fold(but_for=narrow)
    # OpenCV cannot convolve a constant, such as EdgeNeXt's positions. Only now does it show which those are.
    if in_the_way := narrow & _inputs_of_constant_convolutions(model.graph):
        fold(but_for=narrow - in_the_way)


def _inputs_of_constant_convolutions(graph: GraphProto) -> set[str]:
    stored, found = {tensor.name for tensor in graph.initializer}, set[str]()
    for node in reversed(graph.node):
        if (node.op_type == "Conv" and node.input[0] in stored) or found.intersection(node.output):
            found.update(node.input)
    return found


def _halve_gelu_last(graph: GraphProto) -> None:
    """`torch.export` writes GELU as x * (0.5 * (erf + 1)), which crashes OpenCV 5.1, unlike (x * (erf + 1)) * 0.5."""
    makers = {node.output[0]: node for node in graph.node}

    def made_by(operator: str, node: NodeProto | None, place: int) -> NodeProto | None:
        maker = node and makers.get(node.input[place])
        return maker if maker and maker.op_type == operator else None

    for outer in (node for node in graph.node if node.op_type == "Mul"):
        if (inner := made_by("Mul", outer, 1)) and made_by("Erf", made_by("Add", inner, 1), 0):
            x, half = outer.input[0], inner.input[0]
            inner.input[0], outer.input[:] = x, [inner.output[0], half]


def _rebuild(graph: GraphProto, op: Builder) -> None:
    graph.ClearField("node")
    graph.node.extend(op.nodes)
    graph.initializer.extend(op.constants)
