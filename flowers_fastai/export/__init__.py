"""The ONNX file and its variants."""
