"""Carries out the steps of a run's plan."""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import optuna
from fastai.callback.core import Callback

from ..backbones.downloads import DownloadError
from ..runs.opening import OpenRun
from ..runs.records import TITLES, SearchRecord
from ..searching.studies import NoTrialCompleted, SharedStudy, counted_trials
from ..searching.trials import run_trial, study_identity
from ..settings.fields import Settings
from ..support.terminal import Tracker, duration, say
from ..support.wording import counted
from .bench import Bench
from .budget import DEFAULT_MINUTES, LONG_SECONDS, Budget
from .estimate import Estimate
from .fitting import Watch, refit_stage, start_of, train_stage
from .plan import plan
from .publishing import publish
from .solving import cross_validate_stage, solve_stage
from .steps import Search, Stage, Step

TEST = "test"
"""The last phase of the progress bar, after the plan's steps."""


class Trainer:
    """Making one loads the weights and writes nothing.

    `storage` is the URL of a shared search. `began` is the command's start on the monotonic clock, for `minutes`.
    """

    def __init__(self, run: OpenRun, storage: str | None = None, owns_folder: bool = True, began: float = 0.0) -> None:
        self.folder, self.settings, self.photos = run
        self.storage, self.owns_folder, self.tracker = storage, owns_folder, Tracker({})
        self.budget: Budget | None = None
        if is_auto := self.settings.preset == "auto":
            minutes = self.settings.minutes or DEFAULT_MINUTES
            deadline = (began or time.monotonic()) + 60 * minutes
            self.budget = Budget(deadline, self._estimate_for, minutes, is_firm=bool(self.settings.minutes))
        # Later stages start from a saved one, so they need neither a download nor the earlier run.
        self._pretrained = owns_folder and (is_auto or self.settings.refits or not self.folder.metrics.stages)
        self._benches: dict[Settings, Bench] = {}
        self._shapes: dict[Settings, Estimate] = {}
        self.network = self.bench(self.settings).network

    def bench(self, settings: Settings) -> Bench:
        if settings not in self._benches:
            self._benches[settings] = Bench(settings, self.photos, self._pretrained)
        return self._benches[settings]

    def _estimate_for(self, stage: Stage) -> Estimate:
        """Another backbone is not downloaded only to learn that there is no time for it."""
        if stage.settings in self._benches or stage.settings.backbone == self.settings.backbone:
            return self.bench(stage.settings).estimate
        if stage.settings not in self._shapes:
            self._shapes[stage.settings] = Bench(stage.settings, self.photos, pretrained=False).estimate
        return self._shapes[stage.settings]

    def plan(self) -> list[Step]:
        return plan(self.settings, self.network, self.folder.metrics)

    def next_step(self) -> Step | None:
        """The first that is not done, as time allows it."""
        step = next((step for step in self.plan() if not self.folder.metrics.has_done(step.name)), None)
        if self.budget and isinstance(step, Stage) and not step.skip:
            return self.budget.fit(step, self.folder.metrics, self.closing_seconds())
        return step

    def closing_seconds(self) -> float:
        """To test and export the best stage so far."""
        if not self.folder.metrics.shippable:
            return 0.0
        best = self._best_stage()
        return self.bench(best.settings).estimate.test_and_export(best)

    def _best_stage(self) -> Stage:
        name = self.folder.metrics.best_stage()
        return next(step for step in self.plan() if step.name == name and isinstance(step, Stage))

    def execute(self, step: Step) -> None:
        """Runs a step, and records its result or why it has none."""
        if step.skip:
            self._skip(step, step.skip)
        elif isinstance(step, Search):
            try:
                self.folder.update(search=self.search(step))
            except NoTrialCompleted as error:
                self._skip(step, f"none of its trials completed. {error.cause}".strip())
        elif self.budget:
            self._climb(step, self.budget)
        else:
            self._fit(step)
        self.folder.drop_resume_points()

    def publish(self, test: bool = True) -> None:
        """Exports the best model so far. With `test`, that ends the run."""
        for bench in self._benches.values():
            bench.free_activations()  # The export needs the room.
        name, seconds = self.folder.metrics.best_model(), self.closing_seconds() if self.budget and test else 0.0
        if seconds > LONG_SECONDS and self.folder.metrics.published != name:
            self.publish(test=False)  # The file need not wait for its test.
        if seconds:
            self.tracker.expect(TEST, seconds)
        on_batch = self._progress(TEST, "Testing")
        publish(self.folder, name, self.photos, self.settings, test=test, on_batch=on_batch)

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
                trial,
                start_of(folder, step.trial, self.bench(step.trial.settings)),
                folder.resume_point(fit) if self.owns_folder else None,
                [watch],
            )

        found = study.work(objective, step.trials, metrics.id if self.owns_folder else uuid.uuid4().hex, metrics.metric)
        self.tracker.update(step.name, 1, TITLES[step.name])
        params = (f"{k} {v:.2g}" if isinstance(v, float) else f"{k} {v}" for k, v in found.best_params.items())
        trials = counted(len(found.trials), "trial")
        say(f"Search: the best of {trials} reached {found.best_value:.1%}, with {', '.join(params)}")
        return found

    def _climb(self, stage: Stage, budget: Budget) -> None:
        """A stage within a budget. A usable model is in the run before any long one."""
        metrics = self.folder.metrics
        try:
            self.bench(stage.settings)
        except DownloadError as error:
            if not metrics.shippable:
                raise
            return self._skip(stage, str(error))  # The models so far are still worth having.
        seconds, is_outdated = budget.seconds(stage), metrics.shippable and metrics.published != metrics.best_model()
        if is_outdated and budget.allows_export(self._best_stage(), before=stage, is_first=not metrics.published):
            self.publish(test=False)
            say(f"        {self.folder.onnx} can be used from now on; a better model will replace it.")
        epochs = f"{counted(stage.recipe.epochs, 'epoch')} of " if stage.recipe and not stage.repeats else ""
        say(f"Trying  {epochs}{stage}; about {duration(seconds)}")
        self.tracker.expect(stage.name, seconds)
        self.folder.update(minutes=max(metrics.minutes or 0, budget.minutes))
        if stage.recipe:
            self.folder.update(
                epochs_allowed=metrics.epochs_allowed | {stage.name: stage.recipe.epochs},
                unlabelled_allowed=metrics.unlabelled_allowed | {stage.name: stage.unlabelled},
            )
        self._fit(stage, [budget.stop(stage, self.closing_seconds())] if stage.recipe and not stage.repeats else [])
        return self.bench(stage.settings).free_activations()

    def _fit(self, stage: Stage, callbacks: Sequence[Callback] = ()) -> None:
        bench, title, failure = self.bench(stage.settings), TITLES[stage.name], None
        if self.photos.folds:
            rivals = [self.bench(settings) for settings in stage.rivals]
            cross_validate_stage(self.folder, stage, [bench, *rivals], self._progress(stage.name, title))
        elif not stage.recipe:
            solve_stage(self.folder, stage, bench, self._progress(stage.name, title))
        elif stage.repeats:
            failure = refit_stage(self.folder, stage, bench, self.tracker)
        else:
            failure = train_stage(self.folder, stage, bench, self.tracker, callbacks)
        metrics = self.folder.metrics
        if failure:
            self._skip(stage, failure)
        elif record := metrics.stages.get(stage.name):
            is_sound = not record.history or math.isfinite(record.history[-1].train_loss)
            diverged = "" if is_sound else f" (diverged in epoch {record.epochs})"
            say(f"{title}: validation {metrics.score_of(stage.name):.1%}, in {duration(record.seconds)}{diverged}")
        elif stage.repeats and (refit := metrics.refit):
            say(f"{title}: {TITLES[refit.stage].lower()} on {refit.photos:,} photos, in {duration(refit.seconds)}")

    def _progress(self, phase: str, title: str) -> Callable[[float], None]:
        return lambda share: self.tracker.update(phase, share, title)

    def _skip(self, step: Step, reason: str) -> None:
        say(f"{TITLES[step.name]}: skipped, since {reason.rstrip('.')}.")
        self.tracker.skip(step.name)
        self.folder.update(skipped=self.folder.metrics.skipped | {step.name: reason})
