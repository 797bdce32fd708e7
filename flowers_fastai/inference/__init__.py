"""The classifier interface, and its ONNX Runtime form."""
