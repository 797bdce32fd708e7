"""An exported model, run by ONNX Runtime."""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ..photos.decoding import PhotoSource, Pixels
from ..photos.preprocessing import Preprocessing
from ..support.errors import FlowersError
from ..tasks.calibration import Floats
from .classifier import Classifier

FORMAT = 1
# A batch shares the reading of the weights, which outweighs a small photo. Past this, it only leaves the cache.
_BATCH_PIXELS = 256**2


class OnnxClassifier(Classifier):
    def __init__(self, model: Path | bytes, threads: int = 0) -> None:
        self._model, self._threads = model, threads
        self._version = model.stat().st_mtime_ns if isinstance(model, Path) else None
        name = f'"{model}"' if isinstance(model, Path) else "The exported model"
        try:
            self._session = _session(model, threads)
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
        self.batch_size = max(1, _BATCH_PIXELS // self.preprocessing.size**2)

    def prepare(self, photo: PhotoSource) -> Pixels:
        return self.preprocessing.square(photo)

    def score(self, batch: Pixels) -> tuple[Floats, NDArray[np.bool_]]:
        probabilities, unknown = self._session.run(["probabilities", "unknown"], {"image": batch})
        return probabilities, unknown

    def features(self, batch: Pixels) -> Floats:
        features: Floats = self._feature_session.run(["features"], {"image": batch})[0]
        return features

    def for_many(self) -> Classifier:
        with suppress(FlowersError):
            return self._single_threaded
        return self

    @cached_property
    def _single_threaded(self) -> "OnnxClassifier":
        """A photo on each core is a quarter faster than all cores on each photo."""
        return OnnxClassifier(self._unchanged_model(), threads=1)

    @cached_property
    def _feature_session(self) -> onnxruntime.InferenceSession:
        import onnx

        source = self._unchanged_model()
        model = onnx.load(source) if isinstance(source, Path) else onnx.load_from_string(source)
        model.graph.output.add(name="features")
        return _session(model.SerializeToString(), self._threads)

    def _unchanged_model(self) -> Path | bytes:
        """A later session must hold the model that the labels were read from."""
        model = self._model
        if isinstance(model, Path) and (not model.exists() or model.stat().st_mtime_ns != self._version):
            raise FlowersError(f'"{model}" has changed since it was loaded. Load it again.')
        return model


def _session(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
