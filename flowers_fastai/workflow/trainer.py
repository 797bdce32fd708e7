"""Trains the stages of one run."""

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
from ..backbones.network import Network
from ..batches.loaders import PhotoLoaders, loaders_for
from ..datasets.photo_set import PhotoSet
from ..runs.folder import RunFolder
from ..runs.records import REFIT, STAGE_TITLES, Epoch, RefitRecord, SearchRecord, StageName
from ..searching.studies import NoTrialCompleted, SharedStudy, counted_trials, summarise_study
from ..searching.trials import run_trial, study_identity
from ..settings.fields import Settings
from ..support.errors import FlowersError, UsageError
from ..support.terminal import Tracker, duration, say
from ..training import recipes
from ..training.checkpoints import best_epoch, load_weights, read_weights
from ..training.learner import TransferLearner
from ..training.timing import Timing
from .recording import publish, record_refit, record_stage


class Watch(Callback):
    """Tells the tracker of each batch, and the log of each epoch."""

    order, ignores_pixels = 66, True

    def __init__(
        self, on_batch: Callable[[float, str], None], on_epoch: Callable[[list[Epoch]], None] | None = None
    ) -> None:
        self._on_batch, self._on_epoch = on_batch, on_epoch

    def after_batch(self) -> None:
        last = f", validation {self.history[-1].valid_accuracy:.1%}" if self.history else ""
        self._on_batch(min(1.0, self.pct_train), f"epoch {self.epoch + 1}/{self.n_epoch}{last}")

    def after_epoch(self) -> None:
        if self._on_epoch:
            self._on_epoch(self.history)


class Trainer:
    """Making one loads the weights and checks the settings against them, and writes nothing."""

    def __init__(self, folder: RunFolder, settings: Settings, photos: PhotoSet, pretrained: bool = True) -> None:
        self.folder, self.settings, self.photos, self.tracker = folder, settings, photos, Tracker({})
        self.dls = loaders_for(photos, settings)
        torch.manual_seed(settings.seed)
        own_weights = not pretrained or settings.from_run is not None
        self.network = build_network(
            settings.model_copy(update={"weights": "random"}) if own_weights else settings, len(photos.classes)
        )
        if settings.from_run and pretrained:
            _inherit(self.network, photos.classes, RunFolder(settings.from_run))
        self.recipes: dict[StageName, recipes.Recipe] = {}
        self.recipes["feature_extract"] = recipes.feature_extraction(settings, self.network)
        if settings.finetune_epochs:
            self.recipes["finetuned"] = recipes.fine_tuning(settings, self.network)
            self.network.first_layer(self.recipes["finetuned"].unfreeze_from)
        if self.dls.train.bs < 2:
            raise FlowersError(f'"{photos.name}" has one training photo. Add more.')

    def learner(self, weights: str | None = None, dls: PhotoLoaders | None = None) -> TransferLearner:
        """With the weights of a recorded stage or of the refit, or with those that the run starts from."""
        learn = TransferLearner(self.dls if dls is None else dls, copy.deepcopy(self.network), self.settings)
        if weights:
            load_weights(learn, self.folder.weights(weights))
        return learn

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.learner(), preprocessing_for(self.settings).size)

    def is_due(self, stage: StageName) -> bool:
        done, enough = self.folder.metrics().stages, self.settings.good_enough
        if stage not in done and enough and any(other.valid_mean_class_accuracy >= enough for other in done.values()):
            say(f"{STAGE_TITLES[stage]}: skipped, since validation has reached {enough:.1%}")
            self.tracker.skip(stage, "search")
            return False
        return stage not in done

    def extract_features(self) -> None:
        learn = self._start_of("feature_extract")
        if (later := self.recipes.get("finetuned")) and later.views:
            learn.prefix_cache.also_keep = {self.network.cut(self.network.first_layer(later.unfreeze_from))}
        self._fit("feature_extract", learn)
        learn.prefix_cache.also_keep = set()

    def fine_tune(self) -> None:
        self._fit("finetuned", self._start_of("finetuned"))

    def search_and_retrain(self, storage: str | None) -> None:
        if not self.folder.metrics().search:
            study = self.open_study(storage or self.folder.study)
            self.search(study, owns_folder=True)
            try:
                self.folder.update(search=summarise_study(study.study))
            except NoTrialCompleted as error:
                say(f"{error} The run goes on without a retrain.")
                return
        found = self.folder.metrics().search
        assert found
        say(describe_search(found))
        self._fit("best_optuna", self._start_of("best_optuna"))

    def refit(self) -> None:
        """Trains the winning stage again, on the training and the validation photos."""
        stage = self.folder.metrics().best_stage()
        recipe, final = self._recipe_of(stage), self.learner(stage)
        final.prefix_cache.tables.clear()  # The wider loaders have a cache of their own.
        learn = self._start_of(stage, loaders_for(_widened(self.photos), self.settings))
        watch = Watch(lambda share, _: self.tracker.update(REFIT, share, STAGE_TITLES[REFIT]))
        recipes.follow(recipe, learn, REFIT, self.folder.resume_point(REFIT), [watch], keep_best=False)
        learn.prefix_cache.tables.clear()
        final.model.load_state_dict(learn.model.state_dict())
        seconds = sum(epoch.seconds for epoch in learn.history)
        record = RefitRecord(stage=stage, photos=len(learn.dls.train_ds), seconds=seconds, epochs=len(learn.history))
        if record_refit(self.folder, record, final):
            say(f"Refit: {STAGE_TITLES[stage].lower()} on {record.photos:,} photos, in {duration(seconds)}")
        else:
            say("The refit did worse on photos that it trained on than the stage did without them, and is not kept.")

    def open_study(self, storage: Path | str) -> SharedStudy:
        name = "search" if isinstance(storage, Path) else f"flowers-{self.folder.metrics().id}"
        return SharedStudy(storage, name, study_identity(self.settings, self.photos), self.settings.seed)

    def search(self, study: SharedStudy, owns_folder: bool) -> None:
        """The folder's owner checkpoints its trials, and takes an interrupted one up again."""
        total = self.settings.trials

        def objective(trial: optuna.Trial) -> float:
            ended = sum(other.state.is_finished() for other in counted_trials(study.study))
            title = f"Search, trial {min(ended + 1, total)}/{total}"
            watch = Watch(
                lambda share, text: self.tracker.update("search", (ended + share) / total, f"{title}, {text}")
            )
            if owns_folder:
                self.folder.drop_resume_points(keep=f"trial-{trial.number}")
            resume_point = self.folder.resume_point if owns_folder else None
            return run_trial(trial, self._start_of("best_optuna"), resume_point, [watch])

        study.work(objective, total, worker=self.folder.metrics().id if owns_folder else uuid.uuid4().hex)
        self.tracker.update("search", 1, "Search")

    def publish(self, stage: StageName, refitted: bool = False) -> None:
        self.tracker.update("test", 0, "Testing")
        publish(
            self.folder,
            stage,
            self.learner(stage),
            test=True,
            on_batch=lambda share: self.tracker.update("test", share, "Testing" if share < 1 else "Exporting"),
            refit=self.learner(REFIT) if refitted else None,
        )

    def _recipe_of(self, stage: StageName) -> recipes.Recipe:
        if stage in self.recipes:
            return self.recipes[stage]
        found = self.folder.metrics().search
        assert found
        return recipes.from_trial(self.settings, found.best_params, retrain=True)

    def _start_of(self, stage: StageName, dls: PhotoLoaders | None = None) -> TransferLearner:
        """Later stages start from the first, whose backbone is the one that the run started from."""
        learn = self.learner(None if stage == "feature_extract" else "feature_extract", dls)
        if stage == "best_optuna" and self.settings.search_head == "fresh":
            torch.manual_seed(self.settings.seed)
            learn.model.reset_head()
        return learn

    def _fit(self, stage: StageName, learn: TransferLearner) -> None:
        recipe = self._recipe_of(stage)
        title, share_done = STAGE_TITLES[stage], self.timing.share_done(recipe)
        watch = Watch(
            lambda share, text: self.tracker.update(stage, share_done(share), f"{title}, {text}"),
            lambda history: self.folder.write_log(stage, history),
        )
        recipes.follow(recipe, learn, stage, self.folder.resume_point(stage), [watch])
        if not best_epoch(learn.history) and stage == "feature_extract":
            raise FlowersError("Feature extraction diverged in its first epoch. Lower head_lr.")
        record = record_stage(self.folder, stage, learn)
        self.folder.drop_resume_points()
        diverged = f" (diverged in epoch {record.epochs})" if not math.isfinite(learn.history[-1].train_loss) else ""
        say(f"{title}: validation {record.valid_accuracy:.1%}, in {duration(record.seconds)}{diverged}")


def _widened(photos: PhotoSet) -> PhotoSet:
    """An epoch has to end with a validation pass, so two photos stand in for one. They steer nothing."""
    training = [replace(photo, split="train") for photo in photos.photos if photo.split != "test"]
    return replace(photos, photos=[*training, *photos.split("valid")[:2]])


def describe_search(found: SearchRecord) -> str:
    params = (f"{k} {v:.2g}" if isinstance(v, float) else f"{k} {v}" for k, v in found.best_params.items())
    return f"Search: the best of {len(found.trials)} trials reached {found.best_value:.1%}, with {', '.join(params)}"


@torch.no_grad()
def _inherit(network: Network, classes: list[str], earlier: RunFolder) -> None:
    """Takes an earlier run's chosen weights, with the head's rows matched by class name."""
    metrics = earlier.metrics()
    if not metrics.chosen:
        raise UsageError(f'"{earlier.path}" has not finished, so there is no model to continue from.')
    state, _ = read_weights(earlier.weights(metrics.chosen))
    rows = {name: row for row, name in enumerate(metrics.classes)}
    for name, fresh in network.fc.named_parameters(prefix="fc"):
        state[name] = torch.stack([state[name][rows[c]] if c in rows else fresh[i] for i, c in enumerate(classes)])
    try:
        network.load_state_dict(state)
    except RuntimeError:
        raise UsageError(f'"{earlier.path}" was trained with another backbone or image size.') from None
