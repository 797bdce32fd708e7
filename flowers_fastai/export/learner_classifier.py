"""The classifier interface over a fastai .pkl."""

import io
import threading
import warnings
from pathlib import Path

import numpy as np
import torch
from fastai.data.transforms import EncodedMultiCategorize, OneHotEncode
from fastai.learner import load_learner
from fastai.torch_core import TensorImage
from fastai.vision.core import PILImage
from torch import Tensor

from ..backbones.watching import watched_modules, watching_features
from ..batches.recognise import NotEmbeddable, geometry_of
from ..hardware.memory import heap_watch
from ..photos.decoding import PhotoSource, Pixels, open_photo
from ..photos.preprocessing import Preprocessing
from ..runs.folder import RunFolder
from ..support.errors import FlowersError
from ..tasks.arrays import Flags, Floats
from ..tasks.choosing import make_task
from ..training.pickling import portable
from .torch_classifier import TorchClassifier


class LearnerClassifier(TorchClassifier):
    """Opening a pickle runs its code."""

    def __init__(self, file: Path) -> None:
        if folder := RunFolder.holding(file):
            folder.verified(file.absolute())
        try:
            with warnings.catch_warnings(action="ignore"):
                learn = load_learner(io.BytesIO(portable(file.read_bytes())))
            self._dl = learn.dls.valid
            is_several = any(
                isinstance(step, OneHotEncode | EncodedMultiCategorize) for step in self._dl.tls[-1].tfms.fs
            )
            self.task = make_task(learn.dls.vocab, is_several)
        except Exception as error:
            # fastai swallows an ImportError, and then trips over its own variable.
            cause = "it needs a module that is not installed" if isinstance(error, UnboundLocalError) else error
            raise FlowersError(f'"{file}" cannot be opened as an exported fastai classifier: {cause}') from None
        self._model, self._calibration = learn.model.eval(), getattr(learn, "calibration", None)
        if self._calibration:
            self.smoothing, self.thresholds = self._calibration.smoothing, self._calibration.thresholds
        self._lock = threading.Lock()  # fastai's transforms keep state between calls.
        self._dl.before_iter()
        try:
            self._geometry: Preprocessing | None = geometry_of(self._dl)
        except NotEmbeddable:
            self._geometry, self.batch_size = None, 1

    def prepare(self, photo: PhotoSource) -> Pixels:
        if self._geometry:
            return self._geometry.crop(photo)
        with self._lock:
            return np.asarray(self._dl.after_item(PILImage(open_photo(photo))).permute(1, 2, 0))

    def _outputs(self, batch: Pixels) -> tuple[Floats, list[Floats]]:
        with self._lock, torch.no_grad(), watching_features(watched_modules(self._model)) as features:
            heap_watch.after_batch()
            pixels = self._dl.after_batch(TensorImage(torch.from_numpy(batch.copy()).permute(0, 3, 1, 2)))
            return self._model(pixels.as_subclass(Tensor)).numpy(), [depth.numpy() for depth in features]

    def score(self, batch: Pixels) -> tuple[Floats, Flags]:
        logits, features = self._outputs(batch)
        return self._calibration.apply(self.task, logits, features) if self._calibration else self._uncalibrated(logits)

    def features(self, batch: Pixels) -> Floats:
        return self._outputs(batch)[1][0]
