"""Torch's two ways from a module to an ONNX graph. Each gives `pixels`, in a batch of any size, to the `outputs`."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import onnx
import torch
from torch import Tensor, nn

from ..support.errors import FlowersError
from .graph import OPSET


def traced(module: nn.Module, example: Tensor, outputs: list[str]) -> onnx.ModelProto:
    """Records one run. It takes a tenth of the time of `captured`, but knows fewer operators and proves nothing."""
    file = io.BytesIO()
    with _quietly():
        torch.onnx.export(
            module,
            (example,),
            file,  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=outputs,
            dynamic_axes={name: {0: "N"} for name in ("pixels", *outputs)},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def captured(module: nn.Module, example: Tensor, outputs: list[str]) -> onnx.ModelProto:
    """Through `torch.export`, which refuses a module that one graph cannot stand for."""
    try:
        with _quietly():
            program = torch.onnx.export(
                module,
                (example,),
                input_names=["pixels"],
                output_names=outputs,
                dynamic_shapes=({0: "N"},),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise FlowersError(f"torch cannot export this model: {cause}") from error
    assert program
    model: onnx.ModelProto = program.model_proto
    for part in (*model.graph.node, model.graph):
        part.ClearField("metadata_props")  # Stack traces, with this machine's paths.
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()), torch.no_grad():
            yield
    finally:
        logger.setLevel(level)
