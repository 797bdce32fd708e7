"""`transfer_learner`: a fastai Learner whose own loop runs on the fast path."""

import copy
import io
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import torch
from fastai.callback.core import TrainEvalCallback
from fastai.callback.progress import ProgressCallback
from fastai.data.core import DataLoaders
from fastai.learner import CastToTensor, Learner
from fastai.metrics import accuracy
from fastcore.foundation import L
from torch import Tensor

import fastai.callback.schedule  # noqa: F401  # isort: skip  # Adds fit_one_cycle and lr_find to Learner.

from ..backbones.build import build_network
from ..backbones.network import Network, parameter_groups
from ..batches.fast_dl import FastDL
from ..batches.loaders import adapt_loaders
from ..hardware.devices import arithmetic, pick_precision
from ..hardware.memory import heap_watch, keep_freed_memory, memory_budget, release_unused_memory
from ..runs.records import Epoch
from ..settings.fields import Settings
from ..speed.needs_pixels import needs_each_step, needs_pixels
from ..speed.prefix_cache import PrefixCache
from ..speed.step_graph import StepGraph, has_graphs
from ..support.files import write_file
from ..tasks.calibration import Calibration
from .callbacks import KeepHistory, LossScaling, Recorder
from .loss import BalancedCrossEntropy
from .optimizers import make_optimizer
from .pickling import Rebuilt, portable_settings

# train_all smooths harder, and calibrates afterwards. A Learner fitted by hand shows its raw probabilities.
_UNCALIBRATED_SMOOTHING = 0.1
_caches: "WeakKeyDictionary[Any, PrefixCache]" = WeakKeyDictionary()


class TransferLearner(Learner):
    """Groups: early layers, layer3, layer4, head. What is frozen stays bit-identical, BatchNorm included."""

    def __init__(self, dls: DataLoaders, network: Network, settings: Settings, views: int = 0) -> None:
        release_unused_memory()
        self.settings, self.views, self.entry_block = settings, views, 0
        self.history: list[Epoch] = []
        self.scaler: Any = None
        self.step_graph: StepGraph | None = None
        if settings.accelerate:
            keep_freed_memory()
            network.to(memory_format=torch.channels_last)
        interactive = sys.stdout.isatty() or "ipykernel" in sys.modules
        super().__init__(
            dls,
            network.to(dls.device),
            loss_func=BalancedCrossEntropy(_class_counts(dls), settings.balance, settings.label_smoothing),
            opt_func=partial(make_optimizer, name=settings.optimizer),
            splitter=parameter_groups,
            metrics=accuracy,
            wd=settings.weight_decay,
            train_bn=False,
            default_cbs=False,
            cbs=[TrainEvalCallback, Recorder, CastToTensor, KeepHistory, *[ProgressCallback] * interactive],
        )
        self.logger = _print_epoch
        network.dropout.p, network.update_batchnorm = settings.dropout, settings.update_batchnorm
        if self.precision == "fp16":
            self.scaler = torch.amp.GradScaler(dls.device.type)
            self.add_cb(LossScaling)
        self.freeze()

    @property
    def precision(self) -> str:
        wanted = self.settings.precision
        return pick_precision(
            self.model.fc.weight.device, "fp32" if wanted == "auto" and not self.settings.accelerate else wanted
        )

    @property
    def calibration(self) -> Calibration | None:
        """Set when a stage is saved, and void after any further training. fastai asks the loss for probabilities."""
        return getattr(self.loss_func, "calibration", None)

    @calibration.setter
    def calibration(self, value: Calibration | None) -> None:
        self.loss_func.calibration = value

    @property
    def prefix_cache(self) -> PrefixCache:
        if self.dls.train not in _caches:
            _caches[self.dls.train] = PrefixCache(memory_budget(self.model.fc.weight.device))
        if self.settings.memory_gb is not None:
            _caches[self.dls.train].budget = int(self.settings.memory_gb * 1e9)
        return _caches[self.dls.train]

    def unfreeze_from(self, place: str | int) -> None:
        """Trains from a group or a layer number on, or with -N the backbone's last N layers, and freezes the rest."""
        first = self.model.first_layer(place)
        self.freeze_to(0)
        for layer in self.model.layers()[: first - 1]:
            for weight in layer.weights:
                weight.requires_grad_(False)

    def parameter_counts(self) -> dict[str, int]:
        trainable = sum(weight.numel() for weight in self.model.parameters() if weight.requires_grad)
        return {"trainable": trainable, "frozen": sum(weight.numel() for weight in self.model.parameters()) - trainable}

    def batches_of(
        self, dl: Any, callbacks: Sequence[Any] = (), reused: bool = False, latest: int | None = None
    ) -> tuple[int, Iterable[Any]]:
        """The block at which to enter the model, no later than `latest`, and the batches for it."""
        if not self.settings.accelerate or needs_pixels(dl, self.model, list(callbacks), self.model.training):
            return 0, dl
        own = any(dl.dataset is loader.dataset for loader in self.dls.loaders[:2])
        keep = (own or reused) and (dl.view is not None or not dl.is_training)
        if not keep and has_graphs(self.model.fc.weight.device):
            return 0, dl  # With nothing to reuse, the frozen blocks run faster inside the step's graph.
        cut = min(self.model.cut(), latest or self.model.cut())
        prefixes = self.prefix_cache.checksums.prefixes(self.model, cut, self.precision)
        return cut, self.prefix_cache.batches(dl, self.model, prefixes, keep, spare=not own)

    def logits(self, x: Tensor, entry_block: int = 0) -> Tensor:
        if self.settings.accelerate and not entry_block:
            x = x.contiguous(memory_format=torch.channels_last)
        if self.step_graph and self.model.training and (replayed := self.step_graph.logits(x)) is not None:
            return replayed
        with arithmetic(x.device, self.precision, self.settings.accelerate):
            logits: Tensor = self.model(x, entry_block) if entry_block else self.model(x)
        return logits

    def _do_fit(self) -> None:
        self.calibration = None
        try:
            super()._do_fit()
        finally:
            self.step_graph = None

    def _fitting_graph(self) -> StepGraph | None:
        on_card = self.settings.accelerate and has_graphs(next(self.model.parameters()).device)
        if not on_card or needs_each_step(self.model, list(self.cbs)):
            return None
        fresh = StepGraph(self.model, self.entry_block, self.precision)
        return self.step_graph if self.step_graph and self.step_graph.state == fresh.state else fresh

    def all_batches(self) -> None:
        dl, self.n_iter = self.dl, len(self.dl)
        if isinstance(dl, FastDL) and self.training and self.views:
            dl.view = self.epoch % self.views
        try:
            self.entry_block, batches = self.batches_of(dl, self.cbs)
            if self.training:
                self.step_graph = self._fitting_graph()
            for number, batch in enumerate(batches):
                self.one_batch(number, batch)
                heap_watch.after_batch()
        finally:
            self.entry_block = 0
            if isinstance(dl, FastDL):
                dl.view = None

    def _do_one_batch(self) -> None:
        # As fastai's, but with autocast around the model alone, so that no exception can leave it on.
        self.pred = self.logits(self.xb[0], self.entry_block)
        self("after_pred")
        if self.yb:
            self.loss_grad = self.loss_func(self.pred, *self.yb)
            self.loss = self.loss_grad.clone()
        self("after_loss")
        if self.training and self.yb:
            self._do_grad_opt()

    def _step(self) -> None:
        if self.scaler:
            self.scaler.step(self.opt)
            self.scaler.update()
        else:
            self.opt.step()

    def export(
        self, fname: str | Path = "export.pkl", pickle_module: Any = cloudpickle, pickle_protocol: int = 4
    ) -> None:
        """As fastai's, but atomic, safe in the middle of a fit, and without this machine's paths."""
        twin = copy.copy(self)
        for callback in self.cbs:
            twin.__dict__.pop(callback.name, None)
        twin._end_cleanup()
        twin.dls, twin.opt, twin.scaler, twin.loss_grad, twin.cbs = self.dls.new_empty(), None, None, None, L()
        twin.step_graph = None
        twin.path = twin.dls.path = Rebuilt(Path)
        twin.logger = _print_epoch
        twin.settings = portable_settings(self.settings)
        twin.add_cbs([TrainEvalCallback, Recorder, CastToTensor, KeepHistory])
        content = io.BytesIO()
        torch.save(twin, content, pickle_module=pickle_module, pickle_protocol=pickle_protocol)
        write_file(self.path / fname, content.getvalue())


def _print_epoch(row: Sequence[Any]) -> None:
    print("  ".join(f"{value:.4f}" if isinstance(value, float) else str(value) for value in row))


def _class_counts(dls: DataLoaders) -> list[int]:
    counted = Counter(int(label) for label in dls.train_ds.tls[-1])
    return [counted[number] for number in range(len(dls.vocab))]


def transfer_learner(
    dls: DataLoaders, backbone: str | None = None, *, views: int = 0, **settings: Any
) -> TransferLearner:
    """A Learner on a pretrained backbone, frozen but for a fresh linear head. Any setting may be given by name.

    `views=N` reuses N augmented copies of each photo, so that frozen layers run N times and not once an epoch.
    """
    dls, chosen = adapt_loaders(dls, {**settings, "views": views, **({"backbone": backbone} if backbone else {})})
    if "label_smoothing" not in chosen.model_fields_set:
        chosen = chosen.model_copy(update={"label_smoothing": _UNCALIBRATED_SMOOTHING})
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(chosen.seed)
        network = build_network(chosen, len(dls.vocab))
    if not network.can_split:
        print(unsplittable_note(chosen.backbone), file=sys.stderr)
    learn = TransferLearner(dls, network, chosen, views)
    if views:  # Fine-tuning layer4 after the head then runs no frozen layer again.
        learn.prefix_cache.also_keep = {network.cut(network.first_layer("layer4"))}
    return learn


def unsplittable_note(backbone: str) -> str:
    return f"{backbone} cannot be split into blocks, so it fine-tunes on the plain path, without the prefix cache."
