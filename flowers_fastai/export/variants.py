"""Other forms of an exported model."""

import onnx

from ..inference.seal import unsealed


def bare_network(content: bytes) -> bytes:
    """Normalised `pixels` to `logits`. The metadata still says how to prepare a photo."""
    model = onnx.load_from_string(unsealed(content))
    bare = onnx.utils.Extractor(model).extract_model(["pixels"], ["logits"])
    bare.metadata_props.extend(model.metadata_props)
    result: bytes = bare.SerializeToString()
    return result
