"""Expected seconds of each step of a plan, from a moment's measurement of the model on this machine."""

import copy
import time
from collections.abc import Callable
from itertools import accumulate

import numpy as np
import torch

from ..backbones.catalogue import preprocessing_for
from ..backbones.network import Network
from ..datasets.photo_set import SPLITS, PhotoSet
from ..hardware.devices import arithmetic, fast_layout, pick_device, pick_precision
from ..hardware.memory import keeping_freed_memory
from ..runs.records import STUDENT_STAGES
from ..settings.fields import Settings
from ..support.errors import named
from ..support.parallel import THREADS
from ..training.extractor import Extractor
from ..training.tokens import Tokens
from .steps import Search, Stage, Step

_PHOTOS = 8
_TRAINING_COST = 3.2  # A forward pass, two for the gradients, and the update.
_STUDENT_COST = 2.6  # Its depthwise convolutions stay frozen.
_LAST_BLOCK_COST = 1.5  # In training it makes no keys and values.
_TYPICAL_TRIAL_SHARE = 0.45  # Many are pruned, and half train layer4 alone.
EXPORT_SECONDS = 10
_EPOCH_SECONDS, _SAVING_SECONDS = 0.2, 3
_COMPARED_PHOTOS = 1200  # 512, by two models of which one is in fp32.
_INT8_COST = 0.8
_SOLVING_SECONDS = 4e-8  # For each photo, feature and class.
_FOLDED_SOLVINGS = 20


class Estimate:
    """Times each block of the network once, and works out the rest. The extractors know what is on disk already."""

    def __init__(
        self,
        network: Network,
        settings: Settings,
        photos: PhotoSet,
        features: Callable[[], Extractor],
        tokens: Callable[[], Tokens],
    ) -> None:
        self._network, self._is_cached, self._features, self._tokens = network, settings.accelerate, features, tokens
        self._photos, self._train, self._valid, self._test = photos, *(photos.split(split) for split in SPLITS)
        how, began = preprocessing_for(settings), time.perf_counter()
        for photo in (sample := self._train[:: max(1, len(self._train) // _PHOTOS)][:_PHOTOS]):
            named(how.crop, photo.path)
        loading = (time.perf_counter() - began) / len(sample) / THREADS
        self._until = list(accumulate(_time_blocks(network, settings, how.size), initial=loading))
        self.photo_seconds, self._is_limited = self._until[-1], bool(settings.max_mb)

    def seconds(self, step: Step) -> float:
        if isinstance(step, Search):
            return step.trials * _TYPICAL_TRIAL_SHARE * sum(self.epochs(step.trial))
        if not step.recipe:
            size = len(self._train) * self._network.fc.weight.numel() * (_FOLDED_SOLVINGS if self._photos.folds else 1)
            tested = self._test if step.repeats and step.settings.refit_all else []
            photos = self._train + self._valid + tested
            passes = self._features().count_missing(photos) + step.tries_mirror * len(self._valid)
            if step.by_tokens:
                passes = min(passes, self._tokens().count_missing(photos) + step.tries_mirror * len(self._valid))
            return _SAVING_SECONDS + (1 + len(step.rivals)) * (passes * self._until[-1] + size * _SOLVING_SECONDS)
        return sum(self.epochs(step)) + self.calibration(step)

    def calibration(self, stage: Stage) -> float:
        """From a stage's last epoch until it is saved."""
        # It looks at training photos, whose frozen part an earlier stage may have left in the cache.
        is_cached = self._finds_cache(stage) or (stage.by_tokens and not stage.repeats)
        photos = 0 if is_cached else min(stage.known_photos, len(self._train))
        if stage.teacher:  # A student's cache goes with the loaders that it was taught on.
            photos += len(self._valid)
        return photos * self.photo_seconds + _SAVING_SECONDS

    def weighing(self) -> float:
        """What a limit of size adds to an export: the file is compared with its original, and validated."""
        photos = min(_COMPARED_PHOTOS, 3 * len(self._photos.photos)) + len(self._valid)
        return photos * _INT8_COST * self.photo_seconds if self._is_limited else 0.0

    def test_and_export(self, stage: Stage | None = None) -> float:
        """If that stage wins."""
        if self._is_limited:  # The file itself is tested. A teacher is exported too, for the report.
            exports = 2 if stage and stage.name in STUDENT_STAGES else 1
            return self.weighing() + len(self._test) * _INT8_COST * self.photo_seconds + exports * EXPORT_SECONDS
        photos = self._features().count_missing(self._test) if stage and not stage.recipe else len(self._test)
        return photos * self.photo_seconds + EXPORT_SECONDS

    def teaching(self, stage: Stage, unlabelled: int = 0) -> float:
        """For that stage to answer the training photos, and that many more. It may have their features or tokens."""
        return (unlabelled + bool(stage.recipe and not stage.by_tokens) * len(self._train)) * self.photo_seconds

    def share_done(self, stage: Stage) -> Callable[[float], float]:
        """From the share of a fit's batches to the share of its time."""
        passed = np.cumsum([0.0, *self.epochs(stage)])
        return lambda batches: float(np.interp(batches, np.linspace(0, 1, len(passed)), passed) / passed[-1])

    def epochs(self, stage: Stage) -> list[float]:
        """The seconds of each."""
        recipe, train, valid = stage.recipe, len(self._train) + stage.unlabelled, len(self._valid)
        assert recipe
        if stage.repeats:
            train, valid = train + valid + stage.settings.refit_all * len(self._test), 0
        frozen = self._until[self._network.cut(self._network.first_layer(recipe.unfreeze_from))]
        if stage.by_tokens:
            missing = self._tokens().count_missing(self._train + self._valid + self._test * stage.settings.refit_all)
            epoch = _EPOCH_SECONDS + (self._until[-1] - frozen) * (_LAST_BLOCK_COST * train + valid)
            again = 0 if self._tokens().has_room(missing) else missing
            return [epoch + frozen * missing, *[epoch + frozen * again] * (recipe.epochs - 1)]
        moving = (self._until[-1] - frozen) * ((_STUDENT_COST if stage.teacher else _TRAINING_COST) * train + valid)
        fills_cache, seconds = not self._finds_cache(stage), []
        for number in range(recipe.epochs):
            uncached = 0
            if not self._is_cached or not recipe.views or (fills_cache and number < recipe.views):
                uncached += train
            if not self._is_cached or (fills_cache and not number):
                uncached += valid
            seconds.append(_EPOCH_SECONDS + moving + frozen * uncached)
        return seconds

    def _finds_cache(self, stage: Stage) -> bool:
        return bool(stage.start) and not stage.repeats and stage.settings.preset != "auto"


@torch.no_grad()
def _time_blocks(network: Network, settings: Settings, size: int) -> list[float]:
    """Seconds a photo, for each block."""
    device = pick_device(settings.device)
    layout, precision = fast_layout(device), pick_precision(device, settings.precision, settings.accelerate)
    blocks = copy.deepcopy(network).to(device, memory_format=layout).eval().sequence  # type: ignore[call-overload]
    with keeping_freed_memory():
        for _ in range(2):  # The first pass compiles kernels.
            x, seconds = torch.zeros(_PHOTOS, 3, size, size, device=device).to(memory_format=layout), []
            for block in blocks:
                began = time.perf_counter()
                with arithmetic(device, precision, settings.accelerate):
                    x = block(x)
                x.flatten()[0].item()  # Waits for a GPU.
                seconds.append((time.perf_counter() - began) / _PHOTOS)
    return seconds
