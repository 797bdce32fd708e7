"""Carries out the steps of a run's plan."""

import copy
import math
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import optuna
import torch
from fastai.callback.core import Callback

from ..backbones.build import build_network
from ..backbones.catalogue import preprocessing_for
from ..batches.loaders import PhotoLoaders, loaders_for
from ..datasets.photo_set import PhotoSet
from ..hardware.devices import own_randomness, seed_generators
from ..runs.folder import RunFolder
from ..runs.logs import write_log
from ..runs.opening import OpenRun
from ..runs.records import TITLES, Epoch, SearchRecord
from ..searching.studies import NoTrialCompleted, SharedStudy, counted_trials
from ..searching.trials import run_trial, study_identity
from ..support.errors import FlowersError
from ..support.terminal import Tracker, duration, say
from ..support.wording import counted
from ..tasks.measures import validation_score
from ..training import recipes
from ..training.checkpoints import best_epoch
from ..training.learner import TransferLearner
from .estimate import Estimate
from .plan import Search, Stage, Step, plan
from .recording import publish, record_refit, record_stage
from .saved_models import inherit, load_weights

TEST = "test"
"""The last phase of the progress bar, after the plan's steps."""


class Watch(Callback):
    """Tells the tracker of each batch, and the log of each epoch."""

    order, ignores_pixels = 66, True

    def __init__(
        self, on_batch: Callable[[float, str], None], on_epoch: Callable[[list[Epoch]], None] | None = None
    ) -> None:
        self._on_batch, self._on_epoch = on_batch, on_epoch

    def after_batch(self) -> None:
        last = f", validation {validation_score(self.history[-1], self.task.metric):.1%}" if self.history else ""
        self._on_batch(min(1.0, self.pct_train), f"epoch {self.epoch + 1}/{self.n_epoch}{last}")

    def after_epoch(self) -> None:
        if self._on_epoch:
            self._on_epoch(self.history)


class Trainer:
    """Making one loads the weights and writes nothing. `storage` is the URL of a shared search."""

    def __init__(self, run: OpenRun, storage: str | None = None, owns_folder: bool = True) -> None:
        self.folder, self.settings, self.photos = run
        self.storage, self.owns_folder, self.tracker = storage, owns_folder, Tracker({})
        self.dls = loaders_for(self.photos, settings := self.settings)
        if self.dls.train.bs < 2:
            raise FlowersError(f'"{self.photos.name}" has one training photo. Add more.')
        # Later stages start from a saved one, so they need neither a download nor the earlier run.
        needs_start = owns_folder and (settings.refit or not self.folder.metrics.stages)
        shape = settings if needs_start and not settings.from_run else settings.model_copy(update={"weights": "random"})
        self.network = build_network(shape, len(self.photos.classes), settings.seed)
        if needs_start and settings.from_run:
            inherit(self.network, self.photos.classes, RunFolder(settings.from_run))

    def plan(self) -> list[Step]:
        return plan(self.settings, self.network, self.folder.metrics)

    def next_step(self) -> Step | None:
        return next((step for step in self.plan() if not self.folder.metrics.has_done(step.name)), None)

    @cached_property
    def estimate(self) -> Estimate:
        return Estimate(self.learner(), preprocessing_for(self.settings).size)

    def learner(self, weights: str | None = None, dls: PhotoLoaders | None = None) -> TransferLearner:
        """With the weights of a saved model, or with those that the run starts from."""
        learn = TransferLearner(self.dls if dls is None else dls, copy.deepcopy(self.network), self.settings)
        if weights:
            load_weights(learn.model, self.folder, weights)
        return learn

    def execute(self, step: Step) -> None:
        """Runs a step, and records its result or why it has none."""
        if step.skip:
            self._skip(step, step.skip)
        elif isinstance(step, Search):
            try:
                self.folder.update(search=self.search(step))
            except NoTrialCompleted as error:
                self._skip(step, f"none of its trials completed. {error.cause}".strip())
        elif step.repeats:
            self._refit(step, step.repeats)
        else:
            self._train(step)
        self.folder.drop_resume_points()

    def publish(self) -> None:
        """Tests and exports the best model."""
        self.learner().prefix_cache.tables.clear()  # No fit follows, and the export needs the room.

        def progress(share: float) -> None:
            self.tracker.update(TEST, share, "Testing" if share < 1 else "Exporting")

        progress(0)
        publish(self.folder, self.folder.metrics.best_model(), self.photos, self.settings, on_batch=progress)

    def search(self, step: Search) -> SearchRecord:
        """The folder's owner checkpoints its trials, and takes an interrupted one up again."""
        folder, metrics = self.folder, self.folder.metrics
        place: str | Path = self.storage or folder.claim_study()
        name = f"flowers-{metrics.id}" if self.storage else step.name
        study = SharedStudy(place, name, study_identity(self.settings, self.photos), self.settings.seed)

        def objective(trial: optuna.Trial) -> float:
            ended = sum(other.state.is_finished() for other in counted_trials(study.study))
            title, fit = f"Search, trial {min(ended + 1, step.trials)}/{step.trials}", f"trial-{trial.number}"
            watch = Watch(
                lambda share, text: self.tracker.update(step.name, (ended + share) / step.trials, f"{title}, {text}")
            )
            if self.owns_folder:
                folder.drop_resume_points(keep=fit)
            return run_trial(
                trial, self._start(step.trial), folder.resume_point(fit) if self.owns_folder else None, [watch]
            )

        found = study.work(objective, step.trials, metrics.id if self.owns_folder else uuid.uuid4().hex, metrics.metric)
        self.tracker.update(step.name, 1, TITLES[step.name])
        params = (f"{k} {v:.2g}" if isinstance(v, float) else f"{k} {v}" for k, v in found.best_params.items())
        trials = counted(len(found.trials), "trial")
        say(f"Search: the best of {trials} reached {found.best_value:.1%}, with {', '.join(params)}")
        return found

    def _start(self, stage: Stage, dls: PhotoLoaders | None = None) -> TransferLearner:
        learn = self.learner(stage.start, dls)
        if stage.fresh_head:
            with own_randomness(device := torch.device(self.dls.device)):
                seed_generators(self.settings.seed, device)
                learn.model.reset_head()
        kept = {self.network.cut(self.network.first_layer(stage.prepares))} if stage.prepares else set()
        learn.prefix_cache.also_keep = kept
        return learn

    def _train(self, stage: Stage) -> None:
        learn, title, share_done = self._start(stage), TITLES[stage.name], self.estimate.share_done(stage)
        watch = Watch(
            lambda share, text: self.tracker.update(stage.name, share_done(share), f"{title}, {text}"),
            lambda history: write_log(self.folder, stage.name, history),
        )
        recipes.follow(stage.recipe, learn, stage.name, self.folder.resume_point(stage.name), [watch])
        if not stage.start and not best_epoch(learn.history, learn.task.metric):
            self.folder.drop_resume_points()  # Nothing is worth keeping, so other settings may take the folder.
            raise FlowersError(f"{title} diverged in its first epoch. Lower head_lr.")
        record = record_stage(self.folder, stage.name, learn, self.photos.split("valid"))
        diverged = "" if math.isfinite(learn.history[-1].train_loss) else f" (diverged in epoch {record.epochs})"
        score = self.folder.metrics.score_of(stage.name)
        say(f"{title}: validation {score:.1%}, in {duration(record.seconds)}{diverged}")

    def _refit(self, stage: Stage, repeated: str) -> None:
        final = self.learner(repeated)
        final.prefix_cache.tables.clear()  # The wider loaders have a cache of their own.
        learn = self._start(stage, loaders_for(_widened(self.photos), self.settings))
        watch = Watch(lambda share, _: self.tracker.update(stage.name, share, TITLES[stage.name]))
        recipes.follow(stage.recipe, learn, stage.name, self.folder.resume_point(stage.name), [watch], keep_best=False)
        learn.prefix_cache.tables.clear()
        if record_refit(self.folder, repeated, final, learn):
            seconds = duration(sum(epoch.seconds for epoch in learn.history))
            say(f"Refit: {TITLES[repeated].lower()} on {len(learn.dls.train_ds):,} photos, in {seconds}")
        else:
            self._skip(stage, "it did worse than the stage even on photos that it trained on, and is not kept")

    def _skip(self, step: Step, reason: str) -> None:
        say(f"{TITLES[step.name]}: skipped, since {reason.rstrip('.')}.")
        self.tracker.skip(step.name)
        self.folder.update(skipped=self.folder.metrics.skipped | {step.name: reason})


def _widened(photos: PhotoSet) -> PhotoSet:
    """An epoch has to end with a validation pass, so two photos stand in for one. They steer nothing."""
    training = [replace(photo, split="train") for photo in photos.photos if photo.split != "test"]
    return replace(photos, photos=[*training, *photos.split("valid")[:2]])
