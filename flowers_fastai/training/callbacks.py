"""Callbacks that watch a fit."""

import time
from typing import Any

import numpy as np
import torch
from fastai import learner as fastai_learner
from fastai.callback.core import Callback

from ..runs.records import Epoch
from ..tasks.confusion import ConfusedPair, Confusion


def is_real_fit(learn: Any) -> bool:
    """`lr_find` runs every callback too."""
    return not hasattr(learn, "lr_finder")


class _SmoothLoss(fastai_learner.AvgSmoothLoss):
    count: int
    val: torch.Tensor

    def accumulate(self, learn: Any) -> None:
        self.count += 1
        self.val = self.beta * self.val + (1 - self.beta) * learn.loss.detach().mean()


class Recorder(fastai_learner.Recorder):
    """fastai's own fetches each batch's loss, which makes Python wait for the GPU. This fetches an epoch's at once."""

    ignores_pixels = True

    def __init__(self) -> None:
        super().__init__()
        self.smooth_loss = _SmoothLoss()

    def after_epoch(self) -> None:
        self.after_fit()
        super().after_epoch()

    def after_fit(self) -> None:
        fetched = self.iters[-1] if self.iters else 0
        if self.losses[fetched:]:
            self.losses[fetched:] = torch.stack(self.losses[fetched:]).cpu().unbind()


class ConfusionStats(Callback):
    """Counts (true, predicted) pairs during each validation pass, of any classifying Learner."""

    order, run_train, ignores_pixels = 40, False, True
    confusion: Confusion | None = None
    """The last pass: `accuracy`, `mean_class_accuracy`, `matrix`, `per_class()`, `most_confused()`."""

    def before_validate(self) -> None:
        self._pairs: list[torch.Tensor] = []

    def after_batch(self) -> None:
        if self.yb:
            pair = [part.as_subclass(torch.Tensor).flatten() for part in (self.yb[0], self.pred.argmax(dim=-1))]
            self._pairs.append(torch.stack(pair))

    def after_validate(self) -> None:
        # A cancelled pass may end before this callback has heard of its start.
        if pairs := self.__dict__.pop("_pairs", None):
            true, predicted = torch.cat(pairs, dim=1).cpu().numpy()
            self.confusion = Confusion.of(getattr(self.dls, "vocab", range(self.pred.shape[-1])), true, predicted)

    def most_confused(self, top: int = 10) -> list[ConfusedPair]:
        return self.confusion.most_confused(top) if self.confusion else []


class KeepHistory(ConfusionStats):
    """Keeps the last fit's epochs as `learn.history`; fastai's recorder loses them at the next prediction."""

    order, run_train = 55, True

    def before_fit(self) -> None:
        self._fresh = True
        self._losses: list[torch.Tensor] | None = None

    def before_train(self) -> None:
        if not is_real_fit(self.learn):
            return
        if self._fresh:
            self.learn.history = self.learn.history[: self.epoch]  # A resumed fit keeps the epochs before it.
        self._fresh, self._began, self._losses, self.confusion = False, time.perf_counter(), [], None

    def after_batch(self) -> None:
        if not self.training:
            super().after_batch()
        elif self._losses is not None:
            self._losses.append(self.loss.detach())

    def after_epoch(self) -> None:
        losses, self._losses = self._losses, None
        if losses and self.confusion:
            train_loss, valid_loss = float(torch.stack(losses).mean()), float(self.recorder.loss.value or np.nan)
            scores = self.confusion.accuracy, self.confusion.mean_class_accuracy
            self.history.append(
                Epoch(self.epoch + 1, train_loss, valid_loss, *scores, time.perf_counter() - self._began)
            )


class LossScaling(Callback):
    """Keeps fp16 gradients from underflowing. It unscales after accumulation and before clipping."""

    order, run_valid, ignores_pixels = 10, False, True

    def before_backward(self) -> None:
        self.learn.loss_grad = self.scaler.scale(self.loss_grad)

    def before_step(self) -> None:
        self.scaler.unscale_(self.opt)
