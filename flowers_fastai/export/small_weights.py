"""Stores a graph's weights in 8 bits. A runtime widens them once, as it loads, and computes as before."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from ..tasks.arrays import Floats

FEWEST_WEIGHTS = 1024
"""A smaller tensor stays as it is."""
# The bank of known features is stored in 16 bits, and read by a Cast.
_READERS: dict[int, tuple[str, ...]] = {TensorProto.FLOAT: ("Conv", "Gemm", "MatMul"), TensorProto.FLOAT16: ("Cast",)}


class _Rounded(NamedTuple):
    tensor: TensorProto
    steps: NDArray[np.int8]
    scale: Floats
    error: float
    """As a share of the weights' own size."""


def store_in_8_bits(graph: GraphProto, spared_share: float = 0.0) -> None:
    """In place, with a scale for each output channel. Up to `spared_share` of the weights, the worst hit, are kept."""
    readers = {name: node for node in graph.node for name in node.input}
    candidates = [_round(tensor, readers[tensor.name]) for tensor in graph.initializer if _is_weight(tensor, readers)]
    room, nodes = spared_share * sum(rounded.steps.size for rounded in candidates), []
    for tensor, steps, scale, _ in sorted(candidates, key=lambda rounded: -rounded.error):
        if steps.size <= room:
            room -= steps.size
            continue
        name = tensor.name
        tensor.CopyFrom(numpy_helper.from_array(steps, f"{name}/8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}/scale"))
        nodes.append(helper.make_node("Cast", [f"{name}/8"], [f"{name}/32"], to=TensorProto.FLOAT))
        nodes.append(helper.make_node("Mul", [f"{name}/32", f"{name}/scale"], [name]))
    widened, others = {node.output[0] for node in nodes}, list(graph.node)
    described = [value for value in graph.value_info if value.name not in widened]
    graph.ClearField("node")
    graph.node.extend([*nodes, *others])
    graph.ClearField("value_info")
    graph.value_info.extend(described)


def _is_weight(tensor: TensorProto, readers: dict[str, NodeProto]) -> bool:
    is_read = tensor.name in readers and readers[tensor.name].op_type in _READERS.get(tensor.data_type, ())
    return is_read and len(tensor.dims) > 1 and int(np.prod(tensor.dims)) >= FEWEST_WEIGHTS


def _round(tensor: TensorProto, reader: NodeProto) -> _Rounded:
    weights = numpy_helper.to_array(tensor).astype(np.float32)
    outputs_first = reader.op_type == "Conv" or any(a.name == "transB" and a.i for a in reader.attribute)
    inputs = tuple(range(1, weights.ndim)) if outputs_first else (weights.ndim - 2,)
    scale = np.maximum(np.abs(weights).max(axis=inputs, keepdims=True), 1e-12) / np.float32(127)
    steps = np.round(weights / scale).astype(np.int8)
    error = np.linalg.norm(steps * scale - weights) / (np.linalg.norm(weights) + 1e-12)
    return _Rounded(tensor, steps, scale, float(error))
