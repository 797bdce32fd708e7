"""Callbacks that watch a fit."""

import time
from typing import Any

import torch
from fastai import learner as fastai_learner
from fastai.callback.core import Callback

from ..batches.labels import as_targets
from ..runs.records import Epoch
from ..tasks.arrays import Floats
from ..tasks.choosing import make_task
from ..tasks.confusion import ConfusedPair, Confusion
from ..tasks.task import Targets, Task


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


class ValidationPass(Callback):
    """Collects each validation pass's outputs, of any classifying Learner, and gives them to `validated`."""

    order, ignores_pixels = 40, True
    _batches: list[tuple[torch.Tensor, torch.Tensor]] | None = None

    def before_validate(self) -> None:
        self._batches = []

    def after_batch(self) -> None:
        # A callback may run a batch of its own after the pass.
        if self._batches is not None and self.yb and not self.training:
            self._batches.append((self.pred.detach().as_subclass(torch.Tensor), self.yb[0].as_subclass(torch.Tensor)))

    def after_validate(self) -> None:
        batches, self._batches = self._batches, None
        if batches:
            logits, labels = map(torch.cat, zip(*batches, strict=True))
            classes = getattr(self.dls, "vocab", range(logits.shape[-1]))
            task = getattr(self.learn, "task", None) or make_task(classes, labels.shape == logits.shape)
            probabilities = task.activate(logits.float().cpu().numpy())
            self.validated(task, probabilities, task.decide(probabilities), as_targets(labels, len(classes)))

    def validated(self, task: Task, probabilities: Floats, answers: Targets, targets: Targets) -> None:
        raise NotImplementedError


class ConfusionStats(ValidationPass):
    """Compares answers with labels during each validation pass, of any classifying Learner.

    >>> learn.fit(3, cbs=(stats := ConfusionStats()))
    >>> stats.most_confused(5)
    """

    confusion: Confusion | None = None
    """The last pass: `accuracy`, `mean_class_accuracy`, `matrix`, `per_class()`, `most_confused()`."""

    def validated(self, task: Task, probabilities: Floats, answers: Targets, targets: Targets) -> None:
        self.confusion = Confusion(task.classes, answers, targets)

    def most_confused(self, top: int = 10) -> list[ConfusedPair]:
        """(true class, the class that it was taken for, photos), the commonest first."""
        return self.confusion.most_confused(top) if self.confusion else []


class KeepHistory(ValidationPass):
    """Keeps the last fit's epochs as `learn.history`; fastai's recorder loses them at the next prediction."""

    order = 45  # Before callbacks that may run batches of their own after an epoch.
    _losses: list[torch.Tensor] | None = None

    def before_fit(self) -> None:
        self._fresh, self._losses = True, None

    def before_train(self) -> None:
        if not is_real_fit(self.learn):
            return
        if self._fresh:
            self.learn.history = self.learn.history[: self.epoch]  # A resumed fit keeps the epochs before it.
        self._fresh, self._began, self._losses = False, time.perf_counter(), []

    def before_validate(self) -> None:
        if self._losses:
            super().before_validate()

    def after_batch(self) -> None:
        super().after_batch()
        if self.training and self._losses is not None:
            self._losses.append(self.loss.detach())

    def validated(self, task: Task, probabilities: Floats, answers: Targets, targets: Targets) -> None:
        assert self._losses
        train_loss, valid_loss = float(torch.stack(self._losses).mean()), self.recorder.loss.value
        scores = {f"valid_{name}": v for name, v in task.measure(probabilities, answers, targets)._asdict().items()}
        seconds, self._losses = time.perf_counter() - self._began, None
        self.history.append(Epoch(self.epoch + 1, train_loss, float(valid_loss), seconds=seconds, **scores))


class LossScaling(Callback):
    """Keeps fp16 gradients from underflowing. It unscales after accumulation and before clipping."""

    order, run_valid, ignores_pixels = 10, False, True

    def before_backward(self) -> None:
        if scaler := self.learn.active_scaler:
            self.learn.loss_grad = scaler.scale(self.loss_grad)

    def before_step(self) -> None:
        if scaler := self.learn.active_scaler:
            scaler.unscale_(self.opt)
