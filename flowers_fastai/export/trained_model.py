"""A model with all that it takes to test and export it, and no Learner, loaders or photos."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..backbones.catalogue import find_backbone
from ..backbones.network import Network
from ..batches.labels import task_of
from ..batches.recognise import preprocessing_of, resampling_of
from ..datasets.photo_set import Photo, printable
from ..photos.preprocessing import Preprocessing
from ..settings.fields import MachineSettings
from ..tasks.arrays import Floats
from ..tasks.calibration import Calibration
from ..tasks.scores import Scores, score
from ..tasks.task import Task
from ..training.extractor import Extractor, Pipeline, Progress, head_of
from ..training.learner import TransferLearner
from ..training.outputs import calibrate
from ..training.tensor_files import read_tensors, to_safetensors

_KNOWN, _RESAMPLING = "calibration.known.", "calibration.resampling"


class _GlobalMaxPool(nn.Module):
    """For the AdaptiveMaxPool2d in fastai's own head, which torch 2.11 cannot export."""

    def forward(self, x: Tensor) -> Tensor:
        return x.amax(dim=(2, 3), keepdim=True)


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
    def of(cls, learn: Any) -> TrainedModel:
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
        for parent in list(pipeline.modules()):
            for name, child in list(parent.named_children()):
                if type(child) is nn.AdaptiveMaxPool2d and child.output_size in (1, (1, 1)):
                    setattr(parent, name, _GlobalMaxPool())
        return pipeline.to(memory_format=torch.contiguous_format)

    def score(
        self, photos: Sequence[Photo], machine: MachineSettings, on_batch: Progress = None, stored: bool = False
    ) -> Scores:
        """Its report on labelled photos. With `stored`, their features are kept on disk for the next run."""
        assert isinstance(self.network, Network)
        features = Extractor(self.network, self.preprocessing, machine, self.resampling, stored).features(
            photos, on_batch
        )
        return report(self.task, self.calibration, head_of(self.network).logits(features[0]), features, photos)

    def to_weights(self) -> bytes:
        """What `read_weights` reads."""
        facts = self.calibration.to_stored()
        tensors = {f"{_KNOWN}{depth}": torch.from_numpy(bank) for depth, bank in enumerate(facts.pop("known"))}
        if self.resampling is not None:
            tensors[_RESAMPLING] = self.resampling
        return to_safetensors({**self.network.state_dict(), **tensors}, facts)


def report(
    task: Task, calibration: Calibration, logits: Floats, features: Sequence[Floats], photos: Sequence[Photo]
) -> Scores:
    """From a network's outputs for these photos."""
    probabilities, unknown = calibration.apply(task, logits, features)
    targets, paths = task.targets(p.labels for p in photos), [printable(str(p.path)) for p in photos]
    return score(task, probabilities, task.decide(probabilities, calibration.thresholds), unknown, targets, paths)


def read_weights(path: Path) -> tuple[dict[str, Tensor], Calibration, Tensor | None]:
    """A stage's weights, its calibration and its resampling."""
    tensors, facts = read_tensors(path)
    known = [tensors.pop(f"{_KNOWN}{depth}").numpy() for depth in range(len(facts["weights"]))]
    resampling = tensors.pop(_RESAMPLING, None)
    return tensors, Calibration.from_stored({**facts, "known": known}), resampling
