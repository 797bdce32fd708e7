"""Weights on disk, as safetensors: a stage's result, and the point that a fit resumes from."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from fastai.callback.core import Callback
from torch import Tensor

from ..runs.records import Epoch
from ..support.errors import FlowersError
from ..support.files import write_file
from ..tasks.calibration import Calibration
from .learner import TransferLearner

_KNOWN = "calibration.known."


def _write(path: Path, tensors: Mapping[str, Tensor], facts: object) -> None:
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_file(path, safetensors.torch.save(dense, {"facts": json.dumps(facts)}))


def _read(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in list(file.keys())}, json.loads(
                file.metadata()["facts"]
            )
    except (safetensors.SafetensorError, FileNotFoundError):
        raise FlowersError(f'"{path}" is missing or damaged.') from None


def save_weights(learn: TransferLearner, calibration: Calibration, path: Path) -> None:
    facts = asdict(calibration)
    known = {f"{_KNOWN}{depth}": torch.from_numpy(bank) for depth, bank in enumerate(facts.pop("known"))}
    _write(path, {**learn.model.state_dict(), **known}, facts)


def read_weights(path: Path) -> tuple[dict[str, Tensor], Calibration]:
    tensors, facts = _read(path)
    known = [tensors.pop(f"{_KNOWN}{depth}").numpy() for depth in range(len(facts["weights"]))]
    return tensors, Calibration(known=known, **facts)


def load_weights(learn: TransferLearner, path: Path) -> None:
    tensors, calibration = read_weights(path)
    try:
        learn.model.load_state_dict(tensors)
    except RuntimeError:
        raise FlowersError(f'"{path}" was saved from another backbone, or for other classes.') from None
    learn.calibration = calibration


def _moving(model: torch.nn.Module) -> dict[str, Tensor]:
    """What a fit can change."""
    frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
    return {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}


def best_epoch(history: list[Epoch]) -> Epoch | None:
    """By mean per-class accuracy on validation, then by loss."""
    sound = [epoch for epoch in history if math.isfinite(epoch.valid_loss)]
    return max(sound, key=lambda epoch: (epoch.valid_mean_class_accuracy, -epoch.valid_loss), default=None)


class Checkpoint(Callback):
    """After each epoch, saves all that is needed to go on. After the fit, restores the best epoch."""

    order = 65

    def __init__(self, file: Path | None, keep_best: bool = True) -> None:
        self._file, self._keep_best, self._saved_epochs = file, keep_best, 0
        self._best: dict[str, Tensor] = {}

    def resume(self, learn: TransferLearner) -> int:
        """Puts the Learner where the last whole epoch left it, and returns the number of epochs done."""
        learn.history = []
        if self._file and self._file.exists():
            tensors, facts = _read(self._file)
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
        improved = best_epoch(self.history) is self.history[-1]
        if self._keep_best and improved:
            self._best = self._copy(self.learn)
        if self._file:
            tensors = {f"model/{name}": tensor for name, tensor in _moving(self.model).items()}
            if self._keep_best and not improved:
                tensors |= {f"best/{name}": tensor for name, tensor in self._best.items()}
            for name, weight in self.model.named_parameters():
                state = self.opt.state[weight]
                tensors |= {f"opt/{name}/{key}": value for key, value in state.items() if isinstance(value, Tensor)}
            _write(self._file, tensors, self.history)

    def after_fit(self) -> None:
        if self._keep_best:
            self.model.load_state_dict(self._best, strict=False)

    @staticmethod
    def _copy(learn: TransferLearner) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in _moving(learn.model).items()}
