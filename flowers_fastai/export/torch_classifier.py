"""What the classifiers that run in torch share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..hardware.memory import keeping_freed_memory
from ..inference.classifier import Classifier
from ..tasks.arrays import Flags, Floats


class TorchClassifier(Classifier):
    def _map(self, run: Any, photos: Iterable[Any]) -> Iterator[Any]:
        with keeping_freed_memory():
            yield from super()._map(run, photos)

    def _uncalibrated(self, logits: Floats) -> tuple[Floats, Flags]:
        return self.task.activate(logits), np.zeros(len(logits), np.bool_)
