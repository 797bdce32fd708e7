"""Expected seconds of each step of a plan, from a moment's measurement of the model on this machine."""

import time
from collections.abc import Callable
from itertools import accumulate

import numpy as np
import torch

from ..hardware.devices import arithmetic, fast_layout
from ..training.learner import TransferLearner
from .plan import Search, Stage, Step

_PHOTOS = 8
_TRAINING_COST = 3.2  # A forward pass, two for the gradients, and the update.
_LOADING_SECONDS = 0.0015
_EPOCH_SECONDS = 0.2
_EXPORT_SECONDS = 10
_TYPICAL_TRIAL_SHARE = 0.45  # Many are pruned, and half train layer4 alone.


class Estimate:
    """Times each block of the Learner's model once, and works out the rest."""

    def __init__(self, learn: TransferLearner, size: int) -> None:
        self._network, self._is_cached, device = learn.model, learn.settings.accelerate, learn.dls.device
        self._train, self._valid, self._test = (len(loader.dataset) for loader in learn.dls.loaders)
        learn.model.eval()
        for _ in range(2):  # The first pass compiles kernels.
            x, seconds = torch.zeros(_PHOTOS, 3, size, size, device=device).to(memory_format=fast_layout(device)), []
            for block in learn.model.sequence:
                began = time.perf_counter()
                with torch.no_grad(), arithmetic(device, learn.precision, learn.settings.accelerate):
                    x = block(x)
                x.flatten()[0].item()  # Waits for a GPU.
                seconds.append((time.perf_counter() - began) / _PHOTOS)
        self._until = [_LOADING_SECONDS + total for total in accumulate(seconds, initial=0.0)]

    def seconds(self, step: Step) -> float:
        if isinstance(step, Search):
            return step.trials * _TYPICAL_TRIAL_SHARE * sum(self._epochs(step.trial))
        # Calibration looks at training photos, whose frozen part later stages find in the cache.
        calibration = 0 if step.start and not step.repeats else min(2048, self._train) * self._until[-1]
        return sum(self._epochs(step)) + calibration

    def test_and_export(self) -> float:
        return self._test * self._until[-1] + _EXPORT_SECONDS

    def share_done(self, stage: Stage) -> Callable[[float], float]:
        """From the share of a fit's batches to the share of its time."""
        passed = np.cumsum([0.0, *self._epochs(stage)])
        return lambda batches: float(np.interp(batches, np.linspace(0, 1, len(passed)), passed) / passed[-1])

    def _epochs(self, stage: Stage) -> list[float]:
        recipe = stage.recipe
        train, valid = (self._train + self._valid, 0) if stage.repeats else (self._train, self._valid)
        frozen = self._until[self._network.cut(self._network.first_layer(recipe.unfreeze_from))]
        moving = (self._until[-1] - frozen) * (_TRAINING_COST * train + valid)
        fills_cache = not stage.start or stage.repeats
        seconds = []
        for epoch in range(recipe.epochs):
            uncached = 0
            if not self._is_cached or not recipe.views or (fills_cache and epoch < recipe.views):
                uncached += train
            if not self._is_cached or (fills_cache and not epoch):
                uncached += valid
            seconds.append(_EPOCH_SECONDS + moving + frozen * uncached)
        return seconds
