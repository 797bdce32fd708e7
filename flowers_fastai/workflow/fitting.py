"""Stages that train for epochs. Each function returns why it left no model, or None."""

from collections.abc import Callable, Sequence

import numpy as np
from fastai.callback.core import Callback

from ..batches.loaders import PhotoLoaders, loaders_for
from ..datasets.photo_set import PhotoSet
from ..hardware.devices import own_randomness, seed_generators
from ..runs.best_epoch import best_epoch
from ..runs.folder import RunFolder
from ..runs.logs import write_log
from ..runs.records import NO_TIME, TITLES, Epoch
from ..support.errors import FlowersError
from ..support.terminal import Tracker
from ..tasks.measures import validation_score
from ..training import recipes
from ..training.distillation import Distil
from ..training.learner import TransferLearner, drop_prefix_cache
from ..training.outputs import known_features, model_outputs
from ..training.tokens import TokenExtractor
from .bench import Bench, widened
from .recording import record_refit, record_stage, validate, validate_on_features
from .saved_models import load_weights
from .steps import Stage
from .teaching import lesson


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


def start_of(
    folder: RunFolder, stage: Stage, bench: Bench, dls: PhotoLoaders | None = None, teaching: Distil | None = None
) -> TransferLearner:
    """A Learner with the weights that the stage starts from."""
    learn = bench.learner(dls, stage.by_tokens)
    network = learn.model
    if stage.start:
        load_weights(network, folder, stage.start)
    if stage.fresh_head:
        with own_randomness(device := network.fc.weight.device):
            seed_generators(stage.settings.seed, device)
            network.reset_head()
    if teaching:
        teaching.attach(learn)
    learn.prefix_cache.also_keep = {network.cut(network.first_layer(stage.prepares))} if stage.prepares else set()
    return learn


def train_stage(
    folder: RunFolder, stage: Stage, bench: Bench, tracker: Tracker, callbacks: Sequence[Callback]
) -> str | None:
    """Follows the stage's recipe, and records its best epoch."""
    title, share_done = TITLES[stage.name], bench.estimate.share_done(stage)
    watch = Watch(
        lambda share, text: tracker.update(stage.name, share_done(share), f"{title}, {text}"),
        lambda history: write_log(folder, stage.name, history),
    )
    learn = _fitted(folder, stage, bench, bench.photos, tracker, [watch, *callbacks])
    if not learn.history:
        return NO_TIME
    if not stage.start and not best_epoch(learn.history, learn.task.metric):
        folder.drop_resume_points()  # Nothing is worth keeping, so other settings may take the folder.
        raise FlowersError(f"{title} diverged in its first epoch. Lower head_lr.")
    if stage.by_tokens:
        extractor = TokenExtractor(learn.model, bench.preprocessing, stage.settings)
        valid = validate_on_features(learn, extractor, bench.photos, stage.known_photos)
    else:
        valid = validate(learn, bench.photos.split("valid"), stage.known_photos)
    record_stage(folder, stage.name, learn, valid, summary=str(stage))
    return None


def refit_stage(folder: RunFolder, stage: Stage, bench: Bench, tracker: Tracker) -> str | None:
    """Follows the recipe on the held-out photos too, and keeps the calibration of the stage that it repeats."""
    assert stage.repeats
    bench.free_activations()  # The wider loaders have a cache of their own.
    watch = Watch(lambda share, _: tracker.update(stage.name, share, TITLES[stage.name]))
    photos = widened(bench.photos, stage.settings.refit_all)
    learn, before = _fitted(folder, stage, bench, photos, tracker, [watch]), bench.learner()
    load_weights(before.model, folder, stage.repeats)
    calibration = learn.model.calibration = before.calibration
    assert calibration
    seen = model_outputs(learn, learn.dls.valid)
    score = learn.task.score_of(
        calibration.probabilities(learn.task, seen.logits), seen.targets, calibration.thresholds
    )
    if not np.isfinite(seen.logits).all() or score < folder.metrics.score_of(stage.repeats):
        return "it did worse than the stage even on photos that it trained on, and is not kept"
    known, seconds = known_features(learn, stage.known_photos), sum(epoch.seconds for epoch in learn.history)
    record_refit(folder, stage.repeats, learn, known, len(photos.split("train")), seconds, len(learn.history))
    return None


def _fitted(
    folder: RunFolder, stage: Stage, bench: Bench, photos: PhotoSet, tracker: Tracker, callbacks: list[Callback]
) -> TransferLearner:
    """A Learner on the bench's own loaders, whose weights were trained on `photos`."""
    assert stage.recipe
    teaching = None
    if stage.teacher:
        title = f"{TITLES[stage.name]}, asking the teacher"
        photos, teaching = lesson(
            folder, stage, bench.extractor, photos, lambda _: tracker.update(stage.name, 0, title)
        )
        callbacks = [teaching, *callbacks]
    dls = bench.dls if photos is bench.photos else loaders_for(photos, stage.settings)
    trained = start_of(folder, stage, bench, dls, teaching)
    recipes.follow(stage.recipe, trained, stage.name, folder.resume_point(stage.name), callbacks, not stage.repeats)
    if dls is bench.dls and not stage.by_tokens:
        return trained
    drop_prefix_cache(dls)
    if teaching:
        teaching.detach(trained)
    learn = bench.learner()
    learn.model.load_state_dict(trained.model.state_dict())
    learn.unfreeze_from(stage.recipe.unfreeze_from)
    learn.history = trained.history
    return learn
