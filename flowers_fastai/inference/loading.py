"""`load`, and `Run`: a run folder with its classifier."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..photos.decoding import PhotoSource, Pixels
from ..support.errors import FlowersError, UsageError, did_you_mean
from ..tasks.calibration import Floats
from .classifier import Classifier
from .onnx_classifier import OnnxClassifier


class Run(Classifier):
    """Answers through the run's ONNX file, so it needs no torch and opens no pickle."""

    batch_size = OnnxClassifier.batch_size

    def __init__(self, path: str | Path) -> None:
        from ..runs.folder import RunFolder

        self.folder = RunFolder(path)
        self.path, self.classes = self.folder.path, self.folder.metrics().classes

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def metrics(self) -> dict[str, Any]:
        """What metrics.json holds."""
        return self.folder.metrics().model_dump(mode="json")

    @cached_property
    def classifier(self) -> OnnxClassifier:
        if not self.folder.onnx.exists():
            raise FlowersError(
                f'"{self.path}" has no model.onnx yet. If its training stopped, run the same command again.'
            )
        return OnnxClassifier(self.folder.onnx)

    @property
    def doubt(self) -> float:  # type: ignore[override]
        return self.classifier.doubt

    def for_many(self) -> Classifier:
        return self.classifier.for_many()

    def prepare(self, photo: PhotoSource) -> Pixels:
        return self.classifier.prepare(photo)

    def score(self, batch: Pixels) -> tuple[Floats, NDArray[np.bool_]]:
        return self.classifier.score(batch)

    def features(self, batch: Pixels) -> Floats:
        return self.classifier.features(batch)


def load(model: str | Path) -> Classifier:
    """Opens a run folder, an .onnx file, a fastai .pkl (which runs its code), or a backbone by its timm name."""
    path = Path(model).expanduser()
    if path.is_dir():
        run = Run(path)
        _ = run.classifier  # Opened now, so that a bad file is reported here and threads share one session.
        return run
    if path.is_file() and path.suffix.lower() == ".onnx":
        return OnnxClassifier(path)
    if path.is_file() and path.suffix.lower() == ".pkl":
        from ..export.torch_classifiers import LearnerClassifier

        return LearnerClassifier(path)
    if path.exists():
        raise UsageError(f'"{model}" is not a model. Give a run folder, an .onnx file or a .pkl file.')
    if len(path.parts) == 1 and path.suffix not in (".onnx", ".pkl"):
        from ..backbones.catalogue import is_backbone
        from ..export.torch_classifiers import BackboneClassifier
        from ..settings.fields import make_settings

        if is_backbone(path.name):
            return BackboneClassifier(make_settings({"backbone": path.name}))
    hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
    raise UsageError(f'There is no run folder, model file or timm model "{model}".{hint}')
