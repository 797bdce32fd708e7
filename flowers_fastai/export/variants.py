"""Other forms of an exported model."""

import onnx

from ..inference.seal import unsealed


def bare_network(content: bytes) -> bytes:
    """Normalised `pixels` to `logits`. The metadata still says how to prepare a photo."""
    result: bytes = from_pixels(onnx.load_from_string(unsealed(content)), ["logits"]).SerializeToString()
    return result


def from_pixels(model: onnx.ModelProto, outputs: list[str]) -> onnx.ModelProto:
    """The part of a model between the normalised photo and these outputs, with the metadata."""
    part = onnx.utils.Extractor(model).extract_model(["pixels"], outputs)
    part.metadata_props.extend(model.metadata_props)
    return part
