"""An exported model, run by ONNX Runtime."""

import json
import mmap
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from ..photos.decoding import PhotoSource, Pixels
from ..photos.preprocessing import Preprocessing
from ..support.errors import FlowersError
from ..tasks.arrays import Flags, Floats
from ..tasks.choosing import make_task
from .classifier import Classifier
from .runtime import onnxruntime
from .seal import is_intact

FORMAT = 2
# A batch shares the reading of the weights, which outweighs a small photo. Past this, it only leaves the cache.
_BATCH_PIXELS = 256**2


class OnnxClassifier(Classifier):
    """`sha256` is what the run has recorded of the file, and `run` names that run in messages."""

    def __init__(self, model: Path | bytes, sha256: str | None = None, run: object = "RUN", threads: int = 0) -> None:
        self._model, self._threads = model, threads
        self._version = model.stat().st_mtime_ns if isinstance(model, Path) else None
        name = f'"{model}"' if isinstance(model, Path) else "The exported model"
        way_out = f"`flowers export {run}` restores a run's model."
        self._damaged = f"{name} is damaged, or was changed after its export. {way_out}"
        with ThreadPoolExecutor(1) as pool:
            intact = pool.submit(_is_intact, model, sha256)  # While the session loads.
            try:
                self._session = _session(model, threads)
            except Exception as error:  # ONNX Runtime's errors share no base class.
                raise FlowersError(f"{name} is not a usable ONNX model ({error}). {way_out}") from None
        if not intact.result():
            raise FlowersError(self._damaged)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        if "preprocessing" not in self.metadata or self._session.get_inputs()[0].shape[1:] != ["H", "W", 3]:
            raise FlowersError(
                f"{name} holds no preprocessing. Give a run's model.onnx, not a plain, portable or foreign model."
            )
        if int(self.metadata.get("format", FORMAT)) > FORMAT:
            raise FlowersError(f"{name} was made by a newer release. Upgrade flowers_fastai.")
        self.task = make_task(json.loads(self.metadata["classes"]), self.metadata.get("multi_label") == "true")
        self.thresholds = json.loads(self.metadata.get("thresholds", "[1.0]"))
        self.smoothing = float(self.metadata["doubt"])
        self.preprocessing = Preprocessing.from_stored(json.loads(self.metadata["preprocessing"]))
        # 8-bit products take their range from the whole batch, so an answer would depend on the other photos.
        self.batch_size = 1 if "quantised" in self.metadata else max(1, _BATCH_PIXELS // self.preprocessing.size**2)

    def prepare(self, photo: PhotoSource) -> Pixels:
        return self.preprocessing.square(photo)

    def score(self, batch: Pixels) -> tuple[Floats, Flags]:
        probabilities, unknown = self._session.run(["probabilities", "unknown"], {"image": batch})
        if not np.isfinite(probabilities).all():  # A file of format 1 has no checksum.
            raise FlowersError(self._damaged)
        return probabilities, unknown

    def features(self, batch: Pixels) -> Floats:
        features: Floats = self._feature_session.run(["features"], {"image": batch})[0]
        return features

    def for_many(self) -> Classifier:
        with suppress(FlowersError):
            return self._single_threaded
        return self

    @cached_property
    def _single_threaded(self) -> OnnxClassifier:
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


def _is_intact(model: Path | bytes, sha256: str | None) -> bool:
    if isinstance(model, bytes):
        return is_intact(model, sha256)
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return is_intact(content, sha256)


def _session(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
