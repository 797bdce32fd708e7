"""The one ONNX writer, and the callback that calls it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from fastai.callback.core import Callback
from torch import Tensor

from ..backbones.network import Network
from ..batches.fast_dl import FastDL
from ..batches.labels import check_validation_labels
from ..batches.recognise import preprocessing_of
from ..datasets.demo import SPECIES, draw_flower
from ..inference.onnx_classifier import FORMAT, OnnxClassifier
from ..inference.seal import sealed
from ..photos.decoding import PhotoSource
from ..support.errors import FlowersError, UsageError
from ..support.files import write_file
from ..training.callbacks import is_real_fit
from ..training.extractor import Pipeline, normalised
from .graph import FEATURES, WRAPPER, wrap
from .tracing import captured, traced
from .trained_model import TrainedModel

CHECKED_PHOTOS = 8
_LOG_TOLERANCE = 0.02


class ExportOnnx(Callback):
    """After a fit, writes any photo classifier as one calibrated, checked ONNX file. It replaces only such a file.

    >>> learn.fine_tune(3, cbs=ExportOnnx("model.onnx"))
    """

    order = 100  # After SaveModelCallback has restored the best weights.

    def __init__(self, fname: str | Path = "model.onnx") -> None:
        self.fname, self._trained = str(fname), False

    def before_train(self) -> None:
        if not self._trained and is_real_fit(self.learn):
            self._check_possible(self.learn)  # Before the training, not after it.
            self._trained = True

    def after_fit(self) -> None:
        if self._trained:
            self._trained = False
            self.write(self.learn)

    def write(self, learn: Any) -> None:
        """Exports now."""
        self._check_possible(learn)
        write_file(Path(self.fname), to_onnx(TrainedModel.of(learn), Samples.of(learn.dls.valid)))

    def _check_possible(self, learn: Any) -> None:
        preprocessing_of(learn.dls.valid)
        check_validation_labels(learn.dls)
        if (file := Path(self.fname)).exists() and file.stat().st_size and WRAPPER.encode() not in file.read_bytes():
            raise UsageError(f'"{file}" is not an export of ours, and is not replaced. Give ExportOnnx another name.')


class Samples(NamedTuple):
    """Photos to check an export on."""

    photos: Sequence[PhotoSource]
    inputs: Tensor | None = None
    """What a Learner's own transforms make of them."""

    @classmethod
    def of(cls, dl: Any) -> Samples:
        inputs = dl.new(bs=CHECKED_PHOTOS, shuffle=False, num_workers=0).one_batch()[0].as_subclass(Tensor)
        if isinstance(dl, FastDL):
            return cls(dl.resolve()[0][: len(inputs)], inputs.cpu().float())
        return cls([np.asarray(dl.dataset[i][0]) for i in range(len(inputs))], inputs.cpu().float())

    @classmethod
    def drawn(cls) -> Samples:
        """For a run whose photos are not at hand."""
        return cls([draw_flower(species, name) for name, species in SPECIES.items()])


def to_onnx(model: TrainedModel, samples: Samples) -> bytes:
    """The whole classifier. It is refused unless it answers the samples as the torch model does."""
    pipeline, size = model.pipeline(), model.preprocessing.size
    outputs = ["logits", *FEATURES[: len(model.calibration.unknown.known)]]
    if isinstance(model.network, Network):  # Anyone else's model may branch on its input, which a trace would miss.
        # A trace may fix the batch size. The check shows that, since it has another.
        example = torch.zeros(2 if len(samples.photos) == 1 else 1, 3, size, size)
        with suppress(Exception):  # Some backbones cannot be traced, and fail in any number of ways.
            return _finished(traced(pipeline, example, outputs), model, pipeline, samples)
    return _finished(captured(pipeline, torch.zeros(2, 3, size, size), outputs), model, pipeline, samples)


def _finished(graph: onnx.ModelProto, model: TrainedModel, pipeline: Pipeline, samples: Samples) -> bytes:
    calibration, task = model.calibration, model.task
    wrap(graph, model.preprocessing, calibration, task)
    facts = {
        "format": FORMAT, "classes": task.classes, "multi_label": task.multi_label, "licence": model.licence,
        "thresholds": np.broadcast_to(calibration.thresholds, len(task.classes)).tolist(),
        "preprocessing": asdict(model.preprocessing), "doubt": calibration.smoothing,
    }  # fmt: skip
    onnx.helper.set_model_props(graph, {key: json.dumps(value, ensure_ascii=False) for key, value in facts.items()})
    content = sealed(graph.SerializeToString())
    _check(OnnxClassifier(content), model, pipeline, samples)
    return content


@torch.no_grad()
def _check(exported: OnnxClassifier, model: TrainedModel, pipeline: Pipeline, samples: Samples) -> None:
    """From photos to probabilities: the file alone, against torch."""
    if (inputs := samples.inputs) is None:
        crops = np.stack([model.preprocessing.crop(photo) for photo in samples.photos])
        inputs = pipeline.resized(normalised(crops, model.preprocessing))
    expected = model.calibration.probabilities(model.task, pipeline.network(inputs).numpy())
    found, _ = exported.score(np.stack([exported.prepare(photo) for photo in samples.photos]))
    if not (gap := float(np.abs(np.log(found / expected)).max())) <= _LOG_TOLERANCE:
        raise FlowersError(f"The export was not kept: its log-probabilities differ from the Learner's by {gap:.3g}.")
