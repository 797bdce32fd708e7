"""The built-in objective: a short `fit_one_cycle` with the values that Optuna suggests."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from fastai.callback.core import Callback, CancelFitException

from ..datasets.photo_set import PhotoSet
from ..runs.folder import ResumePoint
from ..settings.fields import PLACES, Experiment, SearchSettings
from ..tasks.arrays import Floats
from ..tasks.measures import validation_score
from ..tasks.task import Targets, Task
from ..training.callbacks import ValidationPass, is_real_fit
from ..training.learner import TransferLearner
from ..training.recipes import follow, from_trial

_HIGHEST_RATE = 2e-3


class PruneTrial(ValidationPass):
    """Reports each epoch's validation score to Optuna, and ends a hopeless trial, of any classifying Learner.

    Optuna's own callback watches the loss, and so prunes the best trials of a study that maximises.
    """

    order = 64

    def __init__(self, trial: optuna.Trial) -> None:
        self._trial, self._hopeless, self._trained = trial, False, False
        self._score: float | None = None

    def after_train(self) -> None:
        self._trained = is_real_fit(self.learn)

    def validated(self, task: Task, probabilities: Floats, answers: Targets, targets: Targets) -> None:
        if self._trained:
            self._trained, self._score = False, getattr(task.measure(probabilities, answers, targets), task.metric)

    def after_epoch(self) -> None:
        score, self._score = self._score, None
        if score is None:
            return
        with warnings.catch_warnings(action="ignore"):  # A resumed trial may report an epoch again.
            self._trial.report(score, self.epoch + 1)
        if self.epoch + 1 < self.n_epoch and self._trial.should_prune():
            self._hopeless = True
            raise CancelFitException

    def after_fit(self) -> None:
        if self._hopeless:
            raise optuna.TrialPruned("below the median")


def suggest(trial: optuna.Trial, settings: SearchSettings, rate_share: float) -> dict[str, Any]:
    """The search space."""
    highest = settings.search_lr_max or max(_HIGHEST_RATE * rate_share, settings.search_lr_min or 0)
    trial.suggest_float("lr_fc", 1e-4, 1e-2, log=True)
    trial.suggest_float("lr_backbone", settings.search_lr_min or highest / 20, highest, log=True)
    trial.suggest_float("dropout", 0.2, 0.6)
    trial.suggest_categorical("unfreeze_from", ["layer3", "layer4"])
    return trial.params


def run_trial(
    trial: optuna.Trial, learn: TransferLearner, resume_point: ResumePoint | None, callbacks: Sequence[Callback]
) -> float:
    """The task's metric on validation after the last epoch; NaN if the training diverged."""
    recipe = from_trial(learn.settings, suggest(trial, learn.settings, learn.model.rate_share))
    follow(recipe, learn, "trial", resume_point, [PruneTrial(trial), *callbacks], keep_best=False)
    last = learn.history[-1]
    return validation_score(last, learn.task.metric) if math.isfinite(last.train_loss + last.valid_loss) else math.nan


def study_identity(experiment: Experiment, photos: PhotoSet) -> dict[str, Any]:
    """What two workers must share for their trials to be comparable. The batch may shrink to fit the memory."""
    shared = Experiment.model_fields.keys() - {*PLACES, "refit", "refit_all", "batch_size"}
    return {"photos": photos.fingerprint(), **experiment.model_dump(mode="json", include=shared)}
