"""What the viewer shows. It imports no Streamlit.

`run` is a run folder, an .onnx file or a .pkl; by default, the newest run under exports/.
"""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..datasets.photo_set import Photo
from ..inference.classifier import Classifier, Prediction
from ..inference.heatmap import Heatmap
from ..inference.loading import load
from ..inference.run import Run
from ..photos.decoding import PhotoSource
from ..runs.folder import RunFolder
from ..runs.logs import read_logs
from ..runs.records import REFIT, Epoch, Metrics, SearchRecord
from ..settings.ini_file import resolve_settings
from ..support.errors import FlowersError
from ..tasks.measures import Metric, validation_score
from ..tasks.scores import Scores

RunArgument = str | Path | Run | None


class SplitScores(NamedTuple):
    split: str
    scores: Scores


def list_runs() -> list[Path]:
    """The newest first."""
    return [folder.path for folder in RunFolder.all_under(resolve_settings({}).exports_dir)]


def model_file(run: RunArgument = None) -> Path:
    """The file that answers."""
    path = _path(run)
    return RunFolder(path).onnx if path.is_dir() else path


def load_model(run: RunArgument = None) -> tuple[Classifier, list[str]]:
    """The model and its class names. It stays open until its file changes."""
    file = model_file(run)
    model = _load(_path(run).resolve(), file.stat().st_mtime_ns if file.exists() else None)
    return model, model.classes


@lru_cache(maxsize=2)
def _load(path: Path, modified: int | None) -> Classifier:
    return load(path)


def predict_flower(pil_image: PhotoSource, run: RunArgument = None) -> Prediction:
    """The top three classes with their confidence. With several labels a photo, all that apply."""
    return load_model(run)[0].predict(pil_image)


def get_heatmap(photo: bytes | Path, run: RunArgument = None) -> Heatmap:
    """Of the top answer. The latest are kept, since the page is drawn anew at each click."""
    return _heatmap(load_model(run)[0], photo)


@lru_cache(maxsize=16)
def _heatmap(model: Classifier, photo: bytes | Path) -> Heatmap:
    return model.heatmap(photo, model.predict(photo).label or None)


def get_training_comparison(run: RunArgument = None) -> dict[str, list[float]]:
    """Each stage's validation accuracy, epoch by epoch. With several labels a photo, its mean average precision."""
    if not (folder := _folder(run)):
        return {}
    metric: Metric = folder.metrics.metric if folder.metrics.multi_label else "accuracy"
    logs, _ = read_logs(folder)
    return {stage: [validation_score(epoch, metric) for epoch in epochs] for stage, epochs in logs.items()}


def get_logs(run: RunArgument = None) -> tuple[dict[str, list[Epoch]], list[str]]:
    """Each stage's epochs, and a sentence for each log that cannot be read."""
    folder = _folder(run)
    return read_logs(folder) if folder else ({}, [])


def get_scores(run: RunArgument = None) -> SplitScores | None:
    """The figures of the very model that is open: on the test split, else on validation. None if it has none."""
    path = _path(run)
    if not (folder := _folder(run)):
        return None
    metrics = folder.metrics
    name = path.stem if path.suffix == ".pkl" else metrics.published
    if path.is_file() and path.suffix != ".pkl" and path.name != folder.onnx.name:
        return None  # An INT8 file answers a little otherwise.
    if name == REFIT and metrics.refit and metrics.refit.saw_test:
        return None  # It has trained on every photo.
    if name == metrics.published and metrics.test:
        return SplitScores("test", metrics.test)
    valid = metrics.valid if name == metrics.chosen else name in metrics.stages and metrics.stages[str(name)].valid
    return SplitScores("validation", valid) if valid else None


def get_top_confused_pairs(run: RunArgument = None) -> list[tuple[str, str, int]]:
    """(true class, the class it was taken for, count), on the photos of `get_scores`."""
    scored = get_scores(run)
    return [(pair.true, pair.predicted, pair.count) for pair in scored.scores.confused_pairs] if scored else []


def get_pair_examples(run: RunArgument = None) -> list[tuple[Path, Path | None]]:
    """For each confused pair, a mistaken photo and a photo of the class that it was taken for."""
    folder, scored = _folder(run), get_scores(run)
    if not (folder and scored):
        return []
    typical = {label: photo.path for photo in reversed(folder.photos().split("train")) for label in photo.labels}
    return [(Path(pair.example), typical.get(pair.predicted)) for pair in scored.scores.confused_pairs]


def get_search(run: RunArgument = None) -> SearchRecord | None:
    """The Optuna search's result, if the run has one."""
    metrics = get_metrics(run)
    return metrics.search if metrics else None


def get_samples(run: RunArgument = None, count: int = 6) -> list[Photo]:
    """Held-out photos of different classes, as far as they still exist."""
    folder = _folder(run)
    if not folder:
        return []
    photos = folder.photos()
    held_out = photos.split("test") or photos.split("valid")
    ordered = sorted(held_out, key=lambda photo: photo.label)
    spread = [ordered[len(ordered) * i // count] for i in range(count)] if ordered else []
    return [photo for photo in dict.fromkeys(spread) if photo.path.is_file()]


def get_metrics(run: RunArgument = None) -> Metrics | None:
    """None for a model file that is not part of a run."""
    folder = _folder(run)
    return folder.metrics if folder else None


def _path(run: RunArgument) -> Path:
    if run is not None:
        return run.path if isinstance(run, Run) else Path(run)
    if runs := list_runs():
        return runs[0]
    raise FlowersError("There is no run yet. Make one with `flowers train demo --preset demo`.")


def _folder(run: RunArgument) -> RunFolder | None:
    return RunFolder.holding(_path(run))
