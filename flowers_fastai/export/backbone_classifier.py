"""The classifier interface over a pretrained backbone as it is."""

import threading
from functools import partial
from typing import Any

import torch
from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

from ..backbones.catalogue import find_backbone, is_backbone, preprocessing_for
from ..backbones.weights import pretrained_model
from ..hardware.devices import arithmetic, fast_layout, pick_device, pick_precision
from ..hardware.memory import heap_watch
from ..hardware.streams import share_among_streams
from ..photos.decoding import PhotoSource, Pixels
from ..settings.checking import make_settings
from ..settings.fields import Settings
from ..support.errors import UsageError
from ..tasks.arrays import Flags, Floats
from ..tasks.choosing import make_task
from ..training.extractor import normalised
from .torch_classifier import TorchClassifier


class BackboneClassifier(TorchClassifier):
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
        with self._lock:
            outputs = share_among_streams(partial(self._compute, pre_logits=pre_logits), batch, self._device)
            heap_watch.after_batch()
        return outputs

    @torch.no_grad()
    def _compute(self, crops: Pixels, pre_logits: bool) -> Floats:
        pixels = normalised(crops.copy(), self._preprocessing, self._device)
        with arithmetic(self._device, self._precision):
            features = self._model.forward_features(pixels.contiguous(memory_format=fast_layout(self._device)))
            output = self._model.forward_head(features, pre_logits=pre_logits)
        # A class token is a view, which would keep all the batch's tokens alive.
        result: Floats = output.to("cpu", torch.float32, copy=True).numpy()
        return result

    def score(self, batch: Pixels) -> tuple[Floats, Flags]:
        if not self.classes:
            raise UsageError(f"{self._name} has no labels of its own. Use it with `flowers embed` or `flowers train`.")
        return self._uncalibrated(self._outputs(batch, pre_logits=False))

    def features(self, batch: Pixels) -> Floats:
        return self._outputs(batch, pre_logits=True)
