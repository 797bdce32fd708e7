"""An exported model, run by ONNX Runtime."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ..errors import FlowersError
from ..evaluation.calibration import Floats
from ..photos import PhotoSource, Pixels
from ..preprocessing import Preprocessing
from .classifier import Classifier

FORMAT = 1


class OnnxClassifier(Classifier):
    batch_size = 4

    def __init__(self, model: Path | bytes) -> None:
        self._model = model
        name = f'"{model}"' if isinstance(model, Path) else "The exported model"
        try:
            self._session = _session(model)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise FlowersError(f"{name} is not a usable ONNX model: {error}") from None
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        if "preprocessing" not in self.metadata or self._session.get_inputs()[0].name != "image":
            raise FlowersError(f"{name} holds no preprocessing. Give a run's model.onnx, not a plain or foreign model.")
        if int(self.metadata.get("format", FORMAT)) > FORMAT:
            raise FlowersError(f"{name} was made by a newer release. Upgrade flowers_fastai.")
        self.classes = json.loads(self.metadata["classes"])
        self.doubt = float(self.metadata["doubt"])
        stored = json.loads(self.metadata["preprocessing"])
        self.preprocessing = Preprocessing(**{**stored, "mean": tuple(stored["mean"]), "std": tuple(stored["std"])})

    def prepare(self, photo: PhotoSource) -> Pixels:
        return self.preprocessing.square(photo)

    def score(self, batch: Pixels) -> tuple[Floats, NDArray[np.bool_]]:
        probabilities, unknown = self._session.run(["probabilities", "unknown"], {"image": batch})
        return probabilities, unknown

    def features(self, batch: Pixels) -> Floats:
        features: Floats = self._feature_session.run(["features"], {"image": batch})[0]
        return features

    @cached_property
    def _feature_session(self) -> onnxruntime.InferenceSession:
        import onnx

        model = onnx.load(self._model) if isinstance(self._model, Path) else onnx.load_from_string(self._model)
        model.graph.output.add(name="features")
        return _session(model.SerializeToString())


def _session(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Idle threads would otherwise spin on the cores that decode the next photos.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
