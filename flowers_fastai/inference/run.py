"""`Run`: a run folder with its classifier."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ..photos.decoding import PhotoSource, Pixels
from ..support.errors import FlowersError
from ..tasks.arrays import Flags, Floats
from ..tasks.choosing import make_task
from .classifier import Classifier
from .onnx_classifier import OnnxClassifier


class Run(Classifier):
    """Answers through the run's ONNX file, so it needs no torch and opens no pickle."""

    def __init__(self, path: str | Path) -> None:
        from ..runs.folder import RunFolder  # A lone ONNX file starts faster without it.

        self.folder = RunFolder(path)
        self.path, self.task = self.folder.path, make_task(self.folder.metrics.classes, self.folder.metrics.multi_label)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def metrics(self) -> dict[str, Any]:
        """What metrics.json holds now."""
        return dict(json.loads(self.folder.metrics_file.read_bytes()))

    @cached_property
    def classifier(self) -> OnnxClassifier:
        folder = self.folder
        folder.reload()  # The run may have been trained on, or replaced, since this object was made.
        if not folder.metrics.chosen:
            raise FlowersError(f'"{self.path}" has no model yet. If its training stopped, run the same command again.')
        if not folder.onnx.exists():
            raise FlowersError(f'"{folder.onnx}" is missing. `flowers export {self.path}` restores it.')
        classifier = OnnxClassifier(folder.onnx, folder.manifest.checksum(folder.onnx), self.path)
        self.task = classifier.task
        return classifier

    @property
    def thresholds(self) -> Sequence[float]:  # type: ignore[override]
        return self.classifier.thresholds

    @property
    def smoothing(self) -> float:  # type: ignore[override]
        return self.classifier.smoothing

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        return self.classifier.batch_size

    def for_many(self) -> Classifier:
        return self.classifier.for_many()

    def prepare(self, photo: PhotoSource) -> Pixels:
        return self.classifier.prepare(photo)

    def score(self, batch: Pixels) -> tuple[Floats, Flags]:
        return self.classifier.score(batch)

    def features(self, batch: Pixels) -> Floats:
        return self.classifier.features(batch)
