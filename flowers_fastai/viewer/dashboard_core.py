"""What the viewer shows. It imports no Streamlit.

`run` is a run folder, an .onnx file or a .pkl; by default, the newest run under exports/.
"""

from functools import lru_cache
from pathlib import Path

from ..inference.classifier import Classifier, Prediction
from ..inference.loading import Run, load
from ..photos.decoding import PhotoSource
from ..runs.folder import RunFolder
from ..runs.records import Metrics, SearchRecord
from ..settings.ini_file import resolve_settings
from ..support.errors import FlowersError

RunArgument = str | Path | Run | None


def list_runs() -> list[Path]:
    """The newest first."""
    return [folder.path for folder in RunFolder.all_under(resolve_settings({}).exports_dir)]


def load_model(run: RunArgument = None) -> tuple[Classifier, list[str]]:
    """The model and its class names. It stays open until its file changes."""
    path = _path(run)
    file = RunFolder(path).onnx if path.is_dir() else path
    model = _load(path.resolve(), file.stat().st_mtime_ns if file.exists() else None)
    return model, model.classes


@lru_cache(maxsize=2)
def _load(path: Path, modified: int | None) -> Classifier:
    return load(path)


def predict_flower(pil_image: PhotoSource, run: RunArgument = None) -> Prediction:
    """The top three classes with their confidence."""
    return load_model(run)[0].predict(pil_image, top=3)


def get_training_comparison(run: RunArgument = None) -> dict[str, list[float]]:
    """Each stage's validation accuracy, epoch by epoch."""
    folder = _folder(run)
    logs = folder.logs() if folder else {}
    return {stage: [epoch.valid_accuracy for epoch in epochs] for stage, epochs in logs.items()}


def get_top_confused_pairs(run: RunArgument = None) -> list[tuple[str, str, int]]:
    """(true class, the class it was taken for, count), on the test split or, until that is scored, on validation."""
    metrics = get_metrics(run)
    scores = metrics and (metrics.test or metrics.valid)
    return [(pair.true, pair.predicted, pair.count) for pair in scores.confused_pairs] if scores else []


def get_pair_examples(run: RunArgument = None) -> list[tuple[Path, Path | None]]:
    """For each confused pair, a mistaken photo and a photo of the class that it was taken for."""
    folder, metrics = _folder(run), get_metrics(run)
    if not (folder and metrics and (scores := metrics.test or metrics.valid)):
        return []
    typical = {photo.label: photo.path for photo in reversed(folder.photos().split("train"))}
    return [(Path(pair.example), typical.get(pair.predicted)) for pair in scores.confused_pairs]


def get_search(run: RunArgument = None) -> SearchRecord | None:
    metrics = get_metrics(run)
    return metrics.search if metrics else None


def get_samples(run: RunArgument = None, count: int = 6) -> list[Path]:
    """Held-out photos of different classes, as far as they still exist."""
    folder = _folder(run)
    if not folder:
        return []
    photos = folder.photos()
    held_out = photos.split("test") or photos.split("valid")
    ordered = sorted(held_out, key=lambda photo: photo.label)
    spread = [ordered[len(ordered) * i // count].path for i in range(count)] if ordered else []
    return [path for path in dict.fromkeys(spread) if path.is_file()]


def get_metrics(run: RunArgument = None) -> Metrics | None:
    """None for a model file that is not part of a run."""
    folder = _folder(run)
    return folder.metrics() if folder else None


def _path(run: RunArgument) -> Path:
    if run is not None:
        return run.path if isinstance(run, Run) else Path(run)
    if runs := list_runs():
        return runs[0]
    raise FlowersError("There is no run yet. Make one with `flowers train demo --preset demo`.")


def _folder(run: RunArgument) -> RunFolder | None:
    path = _path(run)
    if path.is_dir():
        return RunFolder(path)
    folder = RunFolder(path.parent.parent if path.suffix == ".pkl" and path.parent.name == "models" else path.parent)
    is_its_own = path in (folder.onnx, folder.variant(int8=True, plain=False), folder.learner(path.stem))
    return folder if is_its_own and folder.exists() else None
