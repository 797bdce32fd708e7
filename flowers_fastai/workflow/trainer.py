"""Trains the stages of one run."""

import copy
import math
import uuid
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import optuna
import torch
from fastai.callback.core import Callback

from ..backbones.build import build_network
from ..backbones.catalogue import preprocessing_for
from ..backbones.network import Network
from ..batches.loaders import loaders_for
from ..datasets.photo_set import PhotoSet
from ..errors import FlowersError, UsageError
from ..runs.folder import RunFolder
from ..runs.records import STAGE_TITLES, Epoch, SearchRecord, StageName
from ..settings import Settings
from ..terminal import Tracker, duration, say
from ..training import recipes
from ..training.checkpoints import best_epoch, load_weights, read_weights
from ..training.learner import TransferLearner
from ..training.studies import NoTrialCompleted, SharedStudy, counted_trials, summarise_study
from ..training.timing import Timing
from ..training.trials import run_trial, study_identity
from .recording import publish, record_stage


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
        self.recipes: dict[StageName, recipes.Recipe] = {"feature_extract": recipes.feature_extraction(settings)}
        if settings.finetune_epochs:
            self.recipes["finetuned"] = recipes.fine_tuning(settings, self.network)
            self.network.first_layer(self.recipes["finetuned"].unfreeze_from)
        if self.dls.train.bs < 2:
            raise FlowersError(f'"{photos.name}" has one training photo. Add more.')

    def learner(self, stage: StageName | None = None) -> TransferLearner:
        """With a recorded stage's weights, or with those that the run starts from."""
        learn = TransferLearner(self.dls, copy.deepcopy(self.network), self.settings)
        if stage:
            load_weights(learn, self.folder.weights(stage))
        return learn

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.learner(), preprocessing_for(self.settings).size)

    def extract_features(self) -> None:
        learn = self.learner()
        later = self.recipes["finetuned"].unfreeze_from if "finetuned" in self.recipes else "head"
        learn.prefix_cache.also_keep = {self.network.cut(self.network.first_layer(later))}
        self._fit("feature_extract", self.recipes["feature_extract"], learn)
        learn.prefix_cache.also_keep = set()

    def fine_tune(self) -> None:
        self._fit("finetuned", self.recipes["finetuned"], self.learner("feature_extract"))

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
        self._fit(
            "best_optuna", recipes.from_trial(self.settings, found.best_params, retrain=True), self._trial_learner()
        )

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
            return run_trial(trial, self._trial_learner(), self.folder.resume_point if owns_folder else None, [watch])

        study.work(objective, total, worker=self.folder.metrics().id if owns_folder else uuid.uuid4().hex)
        self.tracker.update("search", 1, "Search")

    def publish(self, stage: StageName) -> None:
        self.tracker.update("test", 0, "Exporting")
        publish(
            self.folder, stage, self.learner(stage), True, lambda share: self.tracker.update("test", share, "Testing")
        )

    def _trial_learner(self) -> TransferLearner:
        learn = self.learner("feature_extract")  # Its backbone is the one that the run started from.
        if self.settings.search_head == "fresh":
            torch.manual_seed(self.settings.seed)
            learn.model.fc.reset_parameters()
        return learn

    def _fit(self, stage: StageName, recipe: recipes.Recipe, learn: TransferLearner) -> None:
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
