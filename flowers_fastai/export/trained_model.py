"""A model with all that it takes to test and export it, and no Learner, loaders or photos."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..backbones.catalogue import find_backbone
from ..batches.labels import task_of
from ..batches.recognise import preprocessing_of, resampling_of
from ..datasets.photo_set import Photo, printable
from ..hardware.devices import arithmetic, fast_layout, pick_device, pick_precision
from ..hardware.memory import heap_watch, keeping_freed_memory
from ..photos.decoding import Pixels
from ..photos.preprocessing import Preprocessing
from ..settings.fields import MachineSettings
from ..support.errors import PhotoError
from ..support.parallel import batched, thread_map
from ..tasks.calibration import Calibration
from ..tasks.scores import Scores, score
from ..tasks.task import Task
from ..training.learner import TransferLearner
from ..training.outputs import calibrate, watching_features
from ..training.tensor_files import read_tensors, to_safetensors

_KNOWN, _RESAMPLING = "calibration.known.", "calibration.resampling"
_CPU_BATCH, _GPU_BATCH = 16, 128


class Pipeline(nn.Module):
    """From normalised pixels to the logits, and then the features that the check for unknown photos reads."""

    resampling: Tensor | None

    def __init__(self, network: nn.Module, resampling: Tensor | None) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("resampling", resampling)

    def resized(self, pixels: Tensor) -> Tensor:
        return pixels if self.resampling is None else self.resampling @ pixels @ self.resampling.T

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        with watching_features(self.network) as features:
            return self.network(self.resized(pixels)), *features


@dataclass(frozen=True)
class TrainedModel:
    network: nn.Module
    task: Task
    preprocessing: Preprocessing
    calibration: Calibration
    resampling: Tensor | None = None
    """See `resampling_of`."""
    licence: str = "unknown"

    @classmethod
    def of(cls, learn: Any) -> "TrainedModel":
        """Of any photo classifier's Learner, which is calibrated now if it is not yet."""
        preprocessing, resampling = preprocessing_of(learn.dls.valid), resampling_of(learn.dls.valid)
        if isinstance(learn, TransferLearner):
            task, licence = learn.task, find_backbone(learn.settings.backbone).licence
            calibration = learn.calibration or calibrate(learn, task)
            return cls(learn.model, task, preprocessing, calibration, resampling, licence)
        task = task_of(learn.dls)
        return cls(learn.model, task, preprocessing, calibrate(learn, task), resampling)

    def pipeline(self) -> Pipeline:
        """A copy of its own, on the CPU in fp32."""
        pipeline = Pipeline(copy.deepcopy(self.network), self.resampling).cpu().float().eval()
        return pipeline.to(memory_format=torch.contiguous_format)

    @torch.no_grad()
    def score(
        self, photos: Sequence[Photo], machine: MachineSettings, on_batch: Callable[[float], None] | None = None
    ) -> Scores:
        """Its report on labelled photos. They are read once, so they pass the pixel store by."""
        device, outputs = pick_device(machine.device), []
        precision = pick_precision(device, machine.precision, machine.accelerate)
        layout = fast_layout(device) if machine.accelerate else torch.contiguous_format
        pipeline = self.pipeline().to(device, memory_format=layout)  # type: ignore[call-overload]
        size = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        with keeping_freed_memory() if machine.accelerate else nullcontext():
            # Decoding takes turns with the model, whose threads would wait for each other on busy cores.
            for chunk in batched(photos, 8 * size):
                for batch in batched(list(thread_map(self._crop, chunk)), size):
                    pixels = normalised(np.stack(batch), self.preprocessing, device).contiguous(memory_format=layout)
                    with arithmetic(device, precision, machine.accelerate):
                        outputs.append([part.float().cpu().numpy() for part in pipeline(pixels)])
                    heap_watch.after_batch()
                if on_batch:
                    on_batch(min(1.0, len(outputs) * size / len(photos)))
        logits, *features = map(np.concatenate, zip(*outputs, strict=True))
        return self.report(logits, features, photos)

    def report(self, logits: Any, features: Sequence[Any], photos: Sequence[Photo]) -> Scores:
        """From the network's outputs for these photos."""
        probabilities, unknown = self.calibration.apply(self.task, logits, features)
        targets, paths = self.task.targets(p.labels for p in photos), [printable(str(p.path)) for p in photos]
        return score(self.task, probabilities, self.calibration.thresholds, unknown, targets, paths)

    def _crop(self, photo: Photo) -> Pixels:
        try:
            return self.preprocessing.crop(photo)
        except PhotoError as error:
            raise error.about(photo.path) from None

    def to_weights(self) -> bytes:
        """What `read_weights` reads."""
        facts = self.calibration.to_stored()
        tensors = {f"{_KNOWN}{depth}": torch.from_numpy(bank) for depth, bank in enumerate(facts.pop("known"))}
        if self.resampling is not None:
            tensors[_RESAMPLING] = self.resampling
        return to_safetensors({**self.network.state_dict(), **tensors}, facts)


def read_weights(path: Path) -> tuple[dict[str, Tensor], Calibration, Tensor | None]:
    """A stage's weights, its calibration and its resampling."""
    tensors, facts = read_tensors(path)
    known = [tensors.pop(f"{_KNOWN}{depth}").numpy() for depth in range(len(facts["weights"]))]
    resampling = tensors.pop(_RESAMPLING, None)
    return tensors, Calibration.from_stored({**facts, "known": known}), resampling


def normalised(batch: Pixels, how: Preprocessing, device: torch.device | None = None) -> Tensor:
    """A network's input, from crops of shape [N, size, size, 3]."""
    pixels = torch.from_numpy(batch).to(device).float().div_(255)
    return pixels.sub_(pixels.new_tensor(how.mean)).div_(pixels.new_tensor(how.std)).permute(0, 3, 1, 2)
