"""The built-in objective: a short `fit_one_cycle` with the values that Optuna suggests."""

import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import optuna
from fastai.callback.core import Callback, CancelFitException

from ..datasets.photo_set import PhotoSet
from ..settings.fields import LOCAL, Settings
from ..training.learner import TransferLearner
from ..training.recipes import follow, from_trial

_HIGHEST_RATE = 2e-3


class PruneTrial(Callback):
    """Reports each epoch's validation accuracy to Optuna, and ends a hopeless trial.

    Optuna's own callback watches the loss, and so prunes the best trials of a study that maximises.
    """

    order = 64

    def __init__(self, trial: optuna.Trial) -> None:
        self._trial, self._hopeless, self._trained = trial, False, False

    def after_train(self) -> None:
        self._trained = True

    def after_epoch(self) -> None:
        if not self._trained:
            return
        self._trained, last = False, self.history[-1]
        with warnings.catch_warnings(action="ignore"):  # A resumed trial may report an epoch again.
            self._trial.report(last.valid_mean_class_accuracy, last.epoch)
        if last.epoch < self.n_epoch and self._trial.should_prune():
            self._hopeless = True
            raise CancelFitException

    def after_fit(self) -> None:
        if self._hopeless:
            raise optuna.TrialPruned("below the median")


def suggest(trial: optuna.Trial, settings: Settings, rate_share: float) -> dict[str, Any]:
    highest = settings.search_lr_max or max(_HIGHEST_RATE * rate_share, settings.search_lr_min or 0)
    trial.suggest_float("lr_fc", 1e-4, 1e-2, log=True)
    trial.suggest_float("lr_backbone", settings.search_lr_min or highest / 20, highest, log=True)
    trial.suggest_float("dropout", 0.2, 0.6)
    trial.suggest_categorical("unfreeze_from", ["layer3", "layer4"])
    return trial.params


def run_trial(
    trial: optuna.Trial,
    learn: TransferLearner,
    resume_point: Callable[[str], Path] | None,
    callbacks: Sequence[Callback],
) -> float:
    """Mean per-class accuracy on validation after the last epoch; NaN if the training diverged."""
    recipe = from_trial(learn.settings, suggest(trial, learn.settings, learn.model.rate_share))
    file = resume_point(f"trial-{trial.number}") if resume_point else None
    follow(recipe, learn, "trial", file, [PruneTrial(trial), *callbacks], keep_best=False)
    last = learn.history[-1]
    return last.valid_mean_class_accuracy if math.isfinite(last.train_loss + last.valid_loss) else math.nan


def study_identity(settings: Settings, photos: PhotoSet) -> dict[str, Any]:
    """What two workers must share for their trials to be comparable."""
    return {"photos": photos.fingerprint(), **settings.model_dump(mode="json", exclude={*LOCAL, "refit"})}
