"""Cross-entropy with label smoothing, in which every class can count alike."""

from collections.abc import Sequence

import torch
from fastai.callback.mixup import reduce_loss
from torch import Tensor, nn

from ..tasks.calibration import Calibration


class BalancedCrossEntropy(nn.Module):
    """Weights photos by their class. Torch's own `weight` would also tilt the smoothing towards rare classes."""

    y_int = True
    weights: Tensor

    def __init__(self, counts: Sequence[int], balance: bool = True, label_smoothing: float = 0.0) -> None:
        super().__init__()
        photos = torch.tensor(counts, dtype=torch.float32)
        even = photos.sum() / (photos > 0).sum() / photos
        self.register_buffer("weights", even.where((photos > 0) & balance, 1.0))
        self.label_smoothing, self.reduction = label_smoothing, "mean"
        self.calibration: Calibration | None = None

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        logits, labels = logits.as_subclass(Tensor), labels.as_subclass(Tensor)
        losses = nn.functional.cross_entropy(logits, labels, reduction="none", label_smoothing=self.label_smoothing)
        reduced: Tensor = reduce_loss(losses * self.weights[labels], self.reduction)
        return reduced

    def activation(self, logits: Tensor) -> Tensor:
        """What `predict` and `get_preds` give: calibrated as the export is, once there is a calibration."""
        if not self.calibration:
            return logits.softmax(dim=-1)
        return torch.from_numpy(self.calibration.probabilities(logits.numpy(force=True)))

    def decodes(self, logits: Tensor) -> Tensor:
        return logits.argmax(dim=-1)
