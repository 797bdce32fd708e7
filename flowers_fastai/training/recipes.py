"""What each stage and trial does, and the one function that does it."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastai.callback.core import Callback, CancelFitException

from ..backbones.network import Network
from ..hardware.devices import own_randomness, seed_generators
from ..runs.folder import ResumePoint
from ..settings.fields import GROUPS, Experiment, Schedule
from ..support.seeds import derive_seed
from ..support.wording import counted
from .checkpoints import Checkpoint
from .learner import TransferLearner

_HEAD_VIEWS = 2  # Each costs a pass through the whole backbone, and a linear head gains little from more.
_LAST_BLOCK_EPOCHS, _LAST_BLOCK_RATE = 6, 3e-4


@dataclass(frozen=True)
class Recipe:
    """One fit."""

    epochs: int
    unfreeze_from: str | int
    lr: Any
    schedule: Schedule
    views: int
    dropout: float
    head_keep: float = 1.0

    def __str__(self) -> str:
        what = "the head" if self.unfreeze_from == "head" else f"from {self.unfreeze_from}"
        if str(self.unfreeze_from).lstrip("-").isdigit():
            number = int(self.unfreeze_from)
            what = f"from layer {number}" if number > 0 else f"the last {counted(-number, 'layer')}"
        if isinstance(self.lr, list):
            rate = f"{self.lr[0]:g}, and the head at {self.lr[-1]:g}"
        else:
            rate = f"slice({self.lr.start:g}, {self.lr.stop:g})" if isinstance(self.lr, slice) else f"{self.lr:g}"
        return f"{counted(self.epochs, 'epoch')}, {what}, at {rate}"


def feature_extraction(settings: Experiment, network: Network) -> Recipe:
    """The head alone."""
    rate, views = settings.head_lr or network.head_rate, min(settings.views, _HEAD_VIEWS)
    return Recipe(settings.head_epochs, "head", rate, settings.head_schedule, views, settings.dropout)


def fine_tuning(settings: Experiment, network: Network) -> Recipe:
    """The last layers too."""
    rates: Any = slice(settings.backbone_lr, settings.finetune_lr)
    if not settings.backbone_lr:
        rates = _rates(settings.finetune_lr * network.rate_share, settings.finetune_lr)
    return Recipe(
        settings.finetune_epochs,
        settings.unfreeze_place,
        rates,
        settings.finetune_schedule,
        settings.views,
        settings.dropout,
        settings.head_keep,
    )


def last_block(settings: Experiment, network: Network) -> Recipe:
    """A transformer's last block alone. With nothing after it to upset, it bears a higher rate than two blocks do."""
    rates = _rates(_LAST_BLOCK_RATE, settings.finetune_lr)
    return Recipe(_LAST_BLOCK_EPOCHS, network.last_block_layer, rates, "one_cycle", 0, 0.0, settings.head_keep)


def from_trial(settings: Experiment, params: Mapping[str, Any], retrain: bool = False) -> Recipe:
    """With the values that Optuna suggested: as short as a trial, or as long as the retrain."""
    epochs = settings.retrain_epochs if retrain else settings.trial_epochs
    # Trials with as many views as epochs see fresh augmentation, and still share it with each other.
    views = settings.retrain_views if retrain else settings.views or settings.trial_epochs
    rates = _rates(params["lr_backbone"], params["lr_fc"])
    head_keep = settings.head_keep if settings.search_head == "trained" else 1.0
    return Recipe(epochs, params["unfreeze_from"], rates, "one_cycle", views, params["dropout"], head_keep)


def _rates(backbone: float, head: float) -> list[float]:
    return [head if group == "head" else backbone for group in GROUPS]


class SeedEpochs(Callback):
    """Seeds each epoch by its number, so that a resumed fit draws what an unbroken one does."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def before_epoch(self) -> None:
        seed = derive_seed(self._seed, self.epoch)
        seed_generators(seed, self.model.fc.weight.device)
        self.dls.train.rng = random.Random(seed)


class StopIfDiverged(Callback):
    order = 62

    def after_epoch(self) -> None:
        if self.history and not math.isfinite(self.history[-1].train_loss):
            raise CancelFitException


def follow(
    recipe: Recipe,
    learn: TransferLearner,
    name: str,
    resume_point: ResumePoint | None,
    callbacks: Sequence[Callback] = (),
    keep_best: bool = True,
) -> None:
    """Fits `learn`, going on from `resume_point` if that exists."""
    learn.unfreeze_from(recipe.unfreeze_from)
    learn.views, learn.model.dropout.p = recipe.views, recipe.dropout
    # A head fitted to the end leaves too little gradient for the backbone to learn from.
    learn.model.scale_head(recipe.head_keep)
    checkpoint = Checkpoint(resume_point, keep_best)
    done = checkpoint.resume(learn)
    cbs = [SeedEpochs(derive_seed(learn.settings.seed, name)), StopIfDiverged(), checkpoint, *callbacks]
    with own_randomness(learn.model.fc.weight.device), learn.no_bar(), learn.no_logging():
        if recipe.schedule == "constant":
            learn.fit(recipe.epochs, recipe.lr, cbs=cbs, start_epoch=done)
        else:
            shape = {"pct_start": 0.0, "moms": (0.9,) * 3} if recipe.schedule == "cosine" else {}
            learn.fit_one_cycle(recipe.epochs, recipe.lr, cbs=cbs, start_epoch=done, **shape)
