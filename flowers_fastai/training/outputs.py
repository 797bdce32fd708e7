"""Runs any Learner over a loader without its callbacks, and calibrates it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..backbones.network import Network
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


def watched_modules(model: nn.Module) -> list[nn.Module]:
    """Those whose inputs are a photo's features: the last linear layer and, in our networks, layer4.

    Fine-tuning teaches the last features to place every photo in some class. Those before layer4 stay general.
    """
    linear = [module for module in model.modules() if isinstance(module, nn.Linear)]
    if not linear:
        raise FlowersError(
            f"The export needs a model that ends in a linear layer, and {type(model).__name__} has none."
        )
    if isinstance(model, Network) and (middle := middle_block(model)):
        return [linear[-1], model.sequence[middle]]
    return [linear[-1]]


@contextmanager
def watching_features(watched: list[nn.Module]) -> Iterator[list[Tensor]]:
    """Holds, after each forward pass, a feature vector for each photo and each of the `watched_modules`."""
    seen = [torch.empty(0)] * len(watched)

    def keep(depth: int, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen[depth] = pooled(inputs[0])

    with ExitStack() as hooks:
        for depth, module in enumerate(watched):
            hooks.enter_context(module.register_forward_pre_hook(partial(keep, depth)))
        yield seen


def pooled(x: Tensor) -> Tensor:
    """A vector for each photo, from a block's tokens or its map."""
    x = x.float()
    # A class token is a view, which would keep all the batch's tokens alive.
    return x.clone() if x.ndim == 2 else x.mean(dim=(2, 3) if x.ndim == 4 else 1)


def middle_block(model: nn.Module) -> int | None:
    """The block that begins layer4, if the model can be entered there."""
    return model.cut(model.first_layer("layer4")) if isinstance(model, Network) and model.can_split else None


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
