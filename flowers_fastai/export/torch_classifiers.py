"""The classifier interface over torch: a fastai .pkl, or a pretrained backbone as it is."""

import io
import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fastai.data.transforms import EncodedMultiCategorize, OneHotEncode
from fastai.learner import load_learner
from fastai.torch_core import TensorImage
from fastai.vision.core import PILImage
from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset
from torch import Tensor

from ..backbones.catalogue import find_backbone, is_backbone, preprocessing_for
from ..backbones.watching import watched_modules, watching_features
from ..backbones.weights import pretrained_model
from ..batches.recognise import NotEmbeddable, geometry_of
from ..hardware.devices import arithmetic, fast_layout, pick_device, pick_precision
from ..hardware.memory import heap_watch, keeping_freed_memory
from ..inference.classifier import Classifier
from ..photos.decoding import PhotoSource, Pixels, open_photo
from ..photos.preprocessing import Preprocessing
from ..runs.folder import RunFolder
from ..settings.checking import make_settings
from ..settings.fields import Settings
from ..support.errors import FlowersError, UsageError
from ..tasks.arrays import Flags, Floats
from ..tasks.choosing import make_task
from ..training.extractor import normalised
from ..training.pickling import portable


class _TorchClassifier(Classifier):
    def _map(self, run: Any, photos: Iterable[Any]) -> Iterator[Any]:
        with keeping_freed_memory():
            yield from super()._map(run, photos)

    def _uncalibrated(self, logits: Floats) -> tuple[Floats, Flags]:
        return self.task.activate(logits), np.zeros(len(logits), np.bool_)


class LearnerClassifier(_TorchClassifier):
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


class BackboneClassifier(_TorchClassifier):
    """Answers with the labels that the backbone was trained on."""

    batch_size = 16

    def __init__(self, settings: Settings) -> None:
        self._name, self._preprocessing = settings.backbone, preprocessing_for(settings)
        self._device, self._lock = pick_device(settings.device), threading.Lock()
        self._precision = pick_precision(self._device, settings.precision)
        self._model = pretrained_model(settings).to(self._device, memory_format=fast_layout(self._device))
        subset = infer_imagenet_subset(self._model)
        names: Any = ImageNetInfo(subset).label_descriptions() if subset else []
        own = find_backbone(settings.backbone).trained_with["label_names"]
        self.task = make_task(own or [name.split(",")[0] for name in names], multi_label=False)

    @classmethod
    def named(cls, backbone: str) -> BackboneClassifier | None:
        """None if there is no backbone of that name."""
        return cls(make_settings({"backbone": backbone})) if is_backbone(backbone) else None

    def prepare(self, photo: PhotoSource) -> Pixels:
        return self._preprocessing.crop(photo)

    def _outputs(self, batch: Pixels, pre_logits: bool) -> Floats:
        pixels = normalised(batch.copy(), self._preprocessing, self._device).contiguous(
            memory_format=fast_layout(self._device)
        )
        with self._lock, torch.no_grad(), arithmetic(self._device, self._precision):
            output = self._model.forward_head(self._model.forward_features(pixels), pre_logits=pre_logits)
            heap_watch.after_batch()
        # A class token is a view, which would keep all the batch's tokens alive.
        result: Floats = output.to("cpu", torch.float32, copy=True).numpy()
        return result

    def score(self, batch: Pixels) -> tuple[Floats, Flags]:
        if not self.classes:
            raise UsageError(f"{self._name} has no labels of its own. Use it with `flowers embed` or `flowers train`.")
        return self._uncalibrated(self._outputs(batch, pre_logits=False))

    def features(self, batch: Pixels) -> Floats:
        return self._outputs(batch, pre_logits=True)
