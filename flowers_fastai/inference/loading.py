"""`load`: opens a model in any of its forms."""

from pathlib import Path

from ..support.errors import UsageError, did_you_mean
from .classifier import Classifier
from .onnx_classifier import OnnxClassifier
from .run import Run


def load(model: str | Path) -> Classifier:
    """Opens a run folder, an .onnx file, a fastai .pkl (which runs its code), or a backbone by its timm name.

    >>> load("exports/photos-resnet50-quick").predict("rose.jpg").label
    """
    path = Path(model).expanduser()
    if path.is_dir():
        run = Run(path)
        _ = run.classifier  # Opened now, so that a bad file is reported here and threads share one session.
        return run
    if path.is_file() and path.suffix.lower() == ".onnx":
        return OnnxClassifier(path)
    if path.is_file() and path.suffix.lower() == ".pkl":
        from ..export.learner_classifier import LearnerClassifier

        return LearnerClassifier(path)
    if path.exists():
        raise UsageError(f'"{model}" is not a model. Give a run folder, an .onnx file or a .pkl file.')
    if str(model).startswith("hf-hub:") or (len(path.parts) == 1 and path.suffix not in (".onnx", ".pkl")):
        from ..export.backbone_classifier import BackboneClassifier

        if classifier := BackboneClassifier.named(str(model)):
            return classifier
    hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
    raise UsageError(f'There is no run folder, model file or timm model "{model}".{hint}')
