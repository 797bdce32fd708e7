"""Trains a student on what a teacher made of each photo."""

import numpy as np
import torch
from fastai.callback.core import Callback
from torch import Tensor, nn

from ..features.ridge import solve_ridge
from ..tasks.arrays import Flags, Floats
from ..tasks.task import Targets, Task
from .learner import TransferLearner

_TEMPERATURE = 2.0
_START_PENALTY = 0.3


def soft_targets(task: Task, logits: Floats, labels: Targets, is_labelled: Flags) -> Floats:
    """The teacher's softened probabilities. Where the truth is known, it counts for half."""
    soft = task.activate(logits / _TEMPERATURE)
    soft[is_labelled] = (soft[is_labelled] + labels[is_labelled]) / 2
    return soft


def best_linear_start(own: Floats, logits: Floats, features: Floats) -> Floats:
    """From the frozen student's `own` features to the teacher's outputs. A fresh head takes epochs to get as far."""
    inputs = np.hstack([own, np.ones((len(own), 1), np.float32)])
    penalty = _START_PENALTY * float(own.var(axis=0).sum())
    return solve_ridge(inputs, np.hstack([logits, features]), np.ones(len(own)), penalty)


class Distil(Callback):
    """`targets` and the teacher's `features` have a row for each item of the training loader.

    The student's head gets further outputs, which learn to point as the teacher's features do. They say far more
    about a photo than its label can. `attach` adds them before the fit, and `detach` takes them off after it.
    The whole head starts as `start`, a matrix from the student's features and a constant to both kinds of output.
    """

    order, ignores_pixels = -20, True  # Other callbacks see only the logits.

    def __init__(self, targets: Floats, features: Floats, start: Floats, feature_weight: float) -> None:
        self._start, self._feature_weight = torch.from_numpy(start), feature_weight
        self._targets, self._features = torch.from_numpy(targets).float(), torch.from_numpy(features)
        self._widths = [targets.shape[1], features.shape[1]]

    def attach(self, learn: TransferLearner) -> None:
        head = learn.model.fc
        for weight, values in ((head.weight, self._start[:-1].T), (head.bias, self._start[-1])):
            weight.data = values.to(weight.device).clone(memory_format=torch.contiguous_format)

    def detach(self, learn: TransferLearner) -> None:
        for weight in learn.model.fc.parameters():
            weight.data, weight.grad = weight.data[: self._widths[0]], None

    def before_fit(self) -> None:
        # They hold few of the weights, and their gradients take a quarter of a step on a CPU.
        for module in self.model.modules():
            if isinstance(module, nn.Conv2d) and module.groups > 1:
                module.requires_grad_(False)

    def after_pred(self) -> None:
        self.learn.pred, self._imitated = self.pred.split(self._widths, dim=1)

    def after_loss(self) -> None:
        if self.training:
            rows = list(self.dl.order[self.iter * self.dl.bs :][: len(self.pred)])
            targets, features = (table[rows].to(self.pred.device) for table in (self._targets, self._features))
            distance = 1 - nn.functional.cosine_similarity(self._imitated, features)
            self.learn.loss_grad = self._mismatch(targets) + self._feature_weight * distance.mean()
            self.learn.loss = self.learn.loss_grad.clone()

    def _mismatch(self, targets: Tensor) -> Tensor:
        softened = self.pred / _TEMPERATURE
        if self.task.multi_label:
            losses = nn.functional.binary_cross_entropy_with_logits(softened, targets, reduction="none").sum(dim=1)
        else:
            losses = nn.functional.cross_entropy(softened, targets, reduction="none")
        return _TEMPERATURE**2 * losses.mean()
