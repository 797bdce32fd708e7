"""Expected seconds of each kind of work, from a moment's measurement of the model on this machine."""

import time
from collections.abc import Callable
from itertools import accumulate

import numpy as np
import torch

from ..backbones.network import Network
from ..hardware.devices import arithmetic
from .learner import TransferLearner
from .recipes import Recipe

_PHOTOS = 8
_TRAINING_COST = 3.2  # A forward pass, two for the gradients, and the update.
_LOADING_SECONDS = 0.0015
_EPOCH_SECONDS = 0.2


class Timing:
    def __init__(self, learn: TransferLearner, size: int) -> None:
        self._learn, device = learn, learn.dls.device
        self._train, self._valid = len(learn.dls.train_ds), len(learn.dls.valid_ds)
        learn.model.eval()
        for _ in range(2):  # The first pass compiles kernels.
            x, seconds = torch.zeros(_PHOTOS, 3, size, size, device=device).to(memory_format=torch.channels_last), []
            for block in learn.model.sequence:
                began = time.perf_counter()
                with torch.no_grad(), arithmetic(device, learn.precision, learn.settings.accelerate):
                    x = block(x)
                x.flatten()[0].item()  # Waits for a GPU.
                seconds.append((time.perf_counter() - began) / _PHOTOS)
        self._until = [_LOADING_SECONDS + total for total in accumulate(seconds, initial=0.0)]

    def whole_model(self, photos: int) -> float:
        return photos * self._until[-1]

    def epochs(self, recipe: Recipe) -> list[float]:
        model: Network = self._learn.model
        frozen = self._until[model.cut(model.first_layer(recipe.unfreeze_from))]
        moving, cached = self._until[-1] - frozen, self._learn.settings.accelerate
        fills = recipe.unfreeze_from == "head"  # Later fits find the frozen blocks' outputs in the cache.
        seconds = []
        for epoch in range(recipe.epochs):
            fresh = self._train * (not cached or not recipe.views or (fills and epoch < recipe.views))
            fresh += self._valid * (not cached or (fills and not epoch))
            seconds.append(_EPOCH_SECONDS + moving * (_TRAINING_COST * self._train + self._valid) + frozen * fresh)
        return seconds

    def fit(self, recipe: Recipe) -> float:
        return sum(self.epochs(recipe))

    def share_done(self, recipe: Recipe) -> Callable[[float], float]:
        """From the share of a fit's batches to the share of its time."""
        passed = np.cumsum([0.0, *self.epochs(recipe)])
        return lambda batches: float(np.interp(batches, np.linspace(0, 1, len(passed)), passed) / passed[-1])
