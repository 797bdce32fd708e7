"""The point that a fit resumes from, and its best epoch."""

import torch
from fastai.callback.core import Callback
from torch import Tensor

from ..runs.best_epoch import best_epoch
from ..runs.folder import ResumePoint
from ..runs.records import Epoch
from .learner import TransferLearner
from .tensor_files import read_tensors, to_safetensors


def _moving(model: torch.nn.Module) -> dict[str, Tensor]:
    """What a fit can change."""
    frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
    return {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}


class Checkpoint(Callback):
    """After each epoch, saves all that is needed to go on. After the fit, restores the best epoch."""

    order = 65

    def __init__(self, point: ResumePoint | None, keep_best: bool = True) -> None:
        self._point, self._keep_best, self._saved_epochs = point, keep_best, 0
        self._best: dict[str, Tensor] = {}

    def resume(self, learn: TransferLearner) -> int:
        """Puts the Learner where the last whole epoch left it, and returns the number of epochs done."""
        learn.history = []
        if self._point and self._point.is_usable():
            tensors, facts = read_tensors(self._point.path)
            groups: dict[str, dict[str, Tensor]] = {"model": {}, "best": {}, "opt": {}}
            for key, tensor in tensors.items():
                kind, name = key.split("/", 1)
                groups[kind][name] = tensor
            learn.model.load_state_dict(groups["model"], strict=False)
            weights = dict(learn.model.named_parameters())
            for key, tensor in groups["opt"].items():
                name, moment = key.split("/")
                learn.opt.state[weights[name]][moment] = tensor.to(weights[name].device)
            learn.history = [Epoch(*values) for values in facts]
            self._best = groups["best"] or groups["model"]
        elif self._keep_best:
            self._best = self._copy(learn)
        self._saved_epochs = len(learn.history)
        return self._saved_epochs

    def after_epoch(self) -> None:
        if len(self.history) == self._saved_epochs:
            return
        self._saved_epochs = len(self.history)
        improved = best_epoch(self.history, self.task.metric) is self.history[-1]
        if self._keep_best and improved:
            self._best = self._copy(self.learn)
        if self._point:
            tensors = {f"model/{name}": tensor for name, tensor in _moving(self.model).items()}
            if self._keep_best and not improved:
                tensors |= {f"best/{name}": tensor for name, tensor in self._best.items()}
            for name, weight in self.model.named_parameters():
                state = self.opt.state[weight]
                tensors |= {f"opt/{name}/{key}": value for key, value in state.items() if isinstance(value, Tensor)}
            self._point.write(to_safetensors(tensors, self.history))

    def after_fit(self) -> None:
        if self._keep_best:
            self.model.load_state_dict(self._best, strict=False)

    @staticmethod
    def _copy(learn: TransferLearner) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in _moving(learn.model).items()}
