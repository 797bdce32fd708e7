"""The losses: with label smoothing, and so that every class can count alike."""

import torch
from fastai.callback.mixup import reduce_loss
from torch import Tensor, nn

from ..tasks.task import Task


def loss_for(task: Task, label_smoothing: float) -> nn.Module:
    """With the `activation` and `decodes` that fastai asks a loss for."""
    loss = {"Softmax": BalancedCrossEntropy, "Sigmoid": BalancedBinaryCrossEntropy}[task.activation]
    return loss(task, label_smoothing)


class _BalancedLoss(nn.Module):
    weights: Tensor

    def __init__(self, task: Task, label_smoothing: float = 0.0) -> None:
        super().__init__()
        photos = torch.tensor(task.counts, dtype=torch.float32)
        even = photos.sum() / (photos > 0).sum() / photos
        self.register_buffer("weights", even.where((photos > 0) & task.balance, 1.0))
        self.label_smoothing, self.reduction = label_smoothing, "mean"


class BalancedCrossEntropy(_BalancedLoss):
    """Weights photos by their class. Torch's own `weight` would also tilt the smoothing towards rare classes."""

    y_int = True

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        logits, labels = logits.as_subclass(Tensor), labels.as_subclass(Tensor)
        losses = nn.functional.cross_entropy(logits, labels, reduction="none", label_smoothing=self.label_smoothing)
        reduced: Tensor = reduce_loss(losses * self.weights[labels], self.reduction)
        return reduced

    def activation(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=-1)

    def decodes(self, probabilities: Tensor) -> Tensor:
        return probabilities.argmax(dim=-1)


class BalancedBinaryCrossEntropy(_BalancedLoss):
    """For several labels a photo. It weights the labels that apply."""

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        smoothed = (
            labels.as_subclass(Tensor) * (1 - self.label_smoothing) + self.label_smoothing / len(self.weights) / 2
        )
        losses = nn.functional.binary_cross_entropy_with_logits(logits.as_subclass(Tensor), smoothed, reduction="none")
        weights = 1 + labels.as_subclass(Tensor) * (self.weights - 1)
        reduced: Tensor = reduce_loss((losses * weights).mean(dim=-1), self.reduction)
        return reduced

    def activation(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decodes(self, probabilities: Tensor) -> Tensor:
        return probabilities >= 0.5
