"""Runs any Learner over a loader without its callbacks, and calibrates it."""

from contextlib import nullcontext
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backbones.watching import middle_block, watched_modules, watching_features
from ..batches.labels import as_targets, targets_in
from ..hardware.memory import heap_watch
from ..support.errors import FlowersError
from ..tasks.arrays import Floats
from ..tasks.calibration import Calibration
from ..tasks.task import Targets, Task
from .learner import TransferLearner

KNOWN_PHOTOS = 2048
_KNOWN_PER_CLASS = 5


class Outputs(NamedTuple):
    logits: Floats
    features: list[Floats]
    targets: Targets


@torch.no_grad()
def model_outputs(learn: Any, dl: Any, reused: bool = False) -> Outputs:
    """`get_preds` would fire `after_fit` again, and erase the recorder."""
    learn.model.eval()
    is_ours = isinstance(learn, TransferLearner)
    entry_block, batches = learn.batches_of(dl, reused=reused, latest=middle_block(learn.model)) if is_ours else (0, dl)
    rows = []
    with learn.fast_memory() if is_ours else nullcontext(), watching_features(watched_modules(learn.model)) as features:
        for x, y in batches:
            x = x.as_subclass(Tensor).to(next(learn.model.parameters()).device)
            logits = learn.logits(x, entry_block) if is_ours else learn.model(x)
            rows.append([as_targets(y, logits.shape[1]), *(part.float().cpu().numpy() for part in (logits, *features))])
            heap_watch.after_batch()
    targets, all_logits, *depths = map(np.concatenate, zip(*rows, strict=True))
    return Outputs(all_logits, depths, targets)


def calibrate(learn: Any, task: Task, valid: Outputs | None = None, known: int = KNOWN_PHOTOS) -> Calibration:
    """From the validation photos, whose outputs may be given."""
    if not len(learn.dls.valid_ds):
        raise FlowersError("Calibration needs validation photos, and these loaders have none.")
    valid = valid or model_outputs(learn, learn.dls.valid)
    if not np.isfinite(valid.logits).all():
        raise FlowersError("The model's outputs are not finite: its training diverged. Lower the learning rate.")
    return Calibration.fit(task, valid.logits, valid.targets, valid.features, known_features(learn, known))


def known_features(learn: Any, most: int = KNOWN_PHOTOS) -> list[Floats]:
    """What a new photo is compared with, to tell whether it is unknown: training photos as validation sees them."""
    items, chosen = (
        learn.dls.train_ds.items,
        known_positions(targets_in(learn.dls.train_ds, len(learn.dls.vocab)), most),
    )
    items = items.iloc[chosen] if hasattr(items, "iloc") else [items[index] for index in chosen]
    return model_outputs(learn, learn.dls.test_dl(items, rm_type_tfms=0, with_labels=True), reused=True).features


def known_positions(targets: Targets, most: int = KNOWN_PHOTOS) -> list[int]:
    """Evenly from each class: `most` photos, or five a class if that is more."""
    by_class = [np.flatnonzero(column) for column in (*targets.T, ~targets.any(axis=1)) if column.any()]
    shuffled = (np.random.default_rng(0).permutation(indices).tolist() for indices in by_class)
    in_turn = dict.fromkeys(index for index in chain.from_iterable(zip_longest(*shuffled)) if index is not None)
    return sorted(list(in_turn)[: count_known(len(targets), len(by_class), most)])


def count_known(photos: int, classes: int, most: int = KNOWN_PHOTOS) -> int:
    """How many of the training photos `known_positions` takes."""
    return min(photos, max(most, _KNOWN_PER_CLASS * classes))
