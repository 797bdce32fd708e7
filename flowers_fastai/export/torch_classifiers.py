"""The classifier interface over torch: a fastai .pkl, or a pretrained backbone as it is."""

import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fastai.learner import load_learner
from fastai.torch_core import TensorImage
from fastai.vision.core import PILImage
from numpy.typing import NDArray
from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset
from torch import Tensor

from ..backbones.catalogue import preprocessing_for, pretrained_model
from ..batches.recognise import NotEmbeddable, geometry_of
from ..hardware.devices import arithmetic, pick_device, pick_precision
from ..hardware.memory import heap_watch, keep_freed_memory
from ..inference.classifier import Classifier
from ..photos.decoding import PhotoSource, Pixels, open_photo
from ..photos.preprocessing import Preprocessing
from ..settings.fields import Settings
from ..support.errors import FlowersError, UsageError
from ..tasks.calibration import Floats, softmax
from ..training.outputs import watching_features


class LearnerClassifier(Classifier):
    """Opening a pickle runs its code."""

    def __init__(self, file: Path) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                learn = load_learner(file)
            self.classes, self._dl = [str(name) for name in learn.dls.vocab], learn.dls.valid
        except Exception as error:
            # fastai swallows an ImportError, and then trips over its own variable.
            cause = "it needs a module that is not installed" if isinstance(error, UnboundLocalError) else error
            raise FlowersError(f'"{file}" cannot be opened as an exported fastai classifier: {cause}') from None
        keep_freed_memory()
        self._model, self._calibration = learn.model.eval(), getattr(learn, "calibration", None)
        self.doubt = self._calibration.doubt if self._calibration else 0.0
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
        with self._lock, torch.no_grad(), watching_features(self._model) as features:
            heap_watch.after_batch()
            pixels = self._dl.after_batch(TensorImage(torch.from_numpy(batch.copy()).permute(0, 3, 1, 2)))
            return self._model(pixels.as_subclass(Tensor)).numpy(), [depth.numpy() for depth in features]

    def score(self, batch: Pixels) -> tuple[Floats, NDArray[np.bool_]]:
        logits, features = self._outputs(batch)
        return self._calibration.apply(logits, features) if self._calibration else _uncalibrated(logits)

    def features(self, batch: Pixels) -> Floats:
        return self._outputs(batch)[1][0]


class BackboneClassifier(Classifier):
    """Answers with the ImageNet labels that the backbone was trained on."""

    batch_size = 16

    def __init__(self, settings: Settings) -> None:
        keep_freed_memory()
        self._name, self._preprocessing = settings.backbone, preprocessing_for(settings)
        self._device, self._lock = pick_device(settings.device), threading.Lock()
        self._precision = pick_precision(self._device, settings.precision)
        self._model = pretrained_model(settings).to(self._device, memory_format=torch.channels_last)
        subset = infer_imagenet_subset(self._model)
        names: Any = ImageNetInfo(subset).label_descriptions() if subset else []
        self.classes = [name.split(",")[0] for name in names]

    def prepare(self, photo: PhotoSource) -> Pixels:
        return self._preprocessing.crop(photo)

    def _outputs(self, batch: Pixels, pre_logits: bool) -> Floats:
        mean, std = np.float32(self._preprocessing.mean), np.float32(self._preprocessing.std)  # type: ignore[arg-type]
        pixels = torch.from_numpy((batch / np.float32(255) - mean) / std).permute(0, 3, 1, 2).to(self._device)
        with self._lock, torch.no_grad(), arithmetic(self._device, self._precision):
            output = self._model.forward_head(self._model.forward_features(pixels), pre_logits=pre_logits)
            heap_watch.after_batch()
        # A class token is a view, which would keep all the batch's tokens alive.
        result: Floats = output.to("cpu", torch.float32, copy=True).numpy()
        return result

    def score(self, batch: Pixels) -> tuple[Floats, NDArray[np.bool_]]:
        if not self.classes:
            raise UsageError(f"{self._name} has no labels of its own. Use it with `flowers embed` or `flowers train`.")
        return _uncalibrated(self._outputs(batch, pre_logits=False))

    def features(self, batch: Pixels) -> Floats:
        return self._outputs(batch, pre_logits=True)


def _uncalibrated(logits: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    return softmax(logits), np.zeros(len(logits), np.bool_)
