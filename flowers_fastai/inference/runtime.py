"""ONNX Runtime, with its telemetry off. Everything else gets the library from here."""

import os

# It reads this as it loads. Otherwise it stores a device id, and reports to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

onnxruntime.disable_telemetry_events()  # Windows' own tracing ignores the variable.

__all__ = ["onnxruntime"]
