"""The one ONNX writer, and the callback that calls it."""

import contextlib
import copy
import io
import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from fastai.callback.core import Callback
from torch import Tensor, nn

from ..batches.fast_dl import FastDL
from ..batches.recognise import preprocessing_of
from ..inference.onnx_classifier import FORMAT, OnnxClassifier
from ..support.errors import FlowersError
from ..support.files import write_file
from ..tasks.calibration import Calibration
from ..training.callbacks import is_real_fit
from ..training.outputs import calibrate, watching_features
from .graph import FEATURES, OPSET, wrap

_CHECKED_PHOTOS = 8
_LOG_TOLERANCE = 0.02


class ExportOnnx(Callback):
    """After a fit, writes any photo classifier as one calibrated, checked ONNX file."""

    order = 100  # After SaveModelCallback has restored the best weights.

    def __init__(self, fname: str | Path = "model.onnx") -> None:
        self.fname, self._trained = str(fname), False

    def before_train(self) -> None:
        if not self._trained and is_real_fit(self.learn):
            preprocessing_of(self.dls.valid)  # Refuses before the training, not after it.
            self._trained = True

    def after_fit(self) -> None:
        if self._trained:
            self._trained = False
            self.write(self.learn)

    def write(self, learn: Any) -> None:
        """Exports now."""
        write_file(Path(self.fname), to_onnx(learn))


class _WithFeatures(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        with watching_features(self.model) as features:
            return self.model(pixels), *features


def to_onnx(learn: Any) -> bytes:
    preprocessing = preprocessing_of(learn.dls.valid)
    calibration = getattr(learn, "calibration", None) or calibrate(learn)
    classes = [str(name) for name in learn.dls.vocab]
    network = _WithFeatures(copy.deepcopy(learn.model)).cpu().float().eval()
    model = _trace(network.to(memory_format=torch.contiguous_format), preprocessing.size, len(calibration.known))
    wrap(model, preprocessing, calibration, len(classes))
    facts = {"format": FORMAT, "classes": classes, "preprocessing": asdict(preprocessing), "doubt": calibration.doubt}
    onnx.helper.set_model_props(model, {key: json.dumps(value, ensure_ascii=False) for key, value in facts.items()})
    content: bytes = model.SerializeToString()
    _check(OnnxClassifier(content), network, calibration, learn.dls.valid)
    return content


def _trace(network: nn.Module, size: int, depths: int) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()), torch.no_grad():
            program = torch.onnx.export(
                network,
                (torch.zeros(2, 3, size, size),),
                input_names=["pixels"],
                output_names=["logits", *FEATURES[:depths]],
                dynamic_shapes=({0: "N"},),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise FlowersError(
            f"torch cannot export this model: {str(error.__cause__ or error).splitlines()[0]}"
        ) from error
    assert program
    model: onnx.ModelProto = program.model_proto
    for part in (*model.graph.node, model.graph):
        part.ClearField("metadata_props")  # Stack traces, with this machine's paths.
    return model


@torch.no_grad()
def _check(exported: OnnxClassifier, network: nn.Module, calibration: Calibration, dl: Any) -> None:
    """From photos to probabilities: the file alone, against the Learner's own transforms and model."""
    pixels = dl.new(bs=_CHECKED_PHOTOS, shuffle=False, num_workers=0).one_batch()[0].as_subclass(Tensor).cpu().float()
    if isinstance(dl, FastDL):
        photos = dl.resolve()[0][: len(pixels)]
    else:
        photos = [np.asarray(dl.dataset[i][0]) for i in range(len(pixels))]
    expected = calibration.probabilities(network(pixels)[0].numpy())
    found, _ = exported.score(np.stack([exported.prepare(photo) for photo in photos]))
    if not (gap := float(np.abs(np.log(found / expected)).max())) <= _LOG_TOLERANCE:
        raise FlowersError(f"The export was not kept: its log-probabilities differ from the Learner's by {gap:.3g}.")
