"""A fastai Learner whose own loop runs on the fast path."""

import copy
import io
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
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
from fastai.metrics import accuracy, accuracy_multi
from fastcore.foundation import L
from fastcore.imports import in_notebook
from torch import Tensor

import fastai.callback.schedule  # noqa: F401  # isort: skip  # Adds fit_one_cycle and lr_find to Learner.

from ..backbones.network import Network, parameter_groups
from ..batches.fast_dl import FastDL
from ..batches.labels import task_of
from ..hardware.devices import arithmetic, fast_layout, pick_precision
from ..hardware.memory import heap_watch, keeping_freed_memory, memory_budget, release_unused_memory
from ..runs.records import Epoch
from ..settings.checking import make_settings
from ..settings.fields import PLACES, Settings
from ..speed.needs_pixels import needs_each_step, needs_pixels
from ..speed.prefix_cache import PrefixCache
from ..speed.step_graph import StepGraph, has_graphs
from ..support.files import write_file
from ..support.scopes import overriding
from ..tasks.calibration import Calibration
from ..tasks.choosing import make_task
from .callbacks import KeepHistory, LossScaling, Recorder
from .loss import loss_for
from .optimizers import make_optimizer
from .pickling import CallWhenLoaded, portable
from .rates import spread, spreading

_OWN_CALLBACKS = (TrainEvalCallback, Recorder, CastToTensor, KeepHistory)
_LOCAL = {*PLACES, "device", "precision", "memory_gb", "cache_gb"}
_caches: WeakKeyDictionary[Any, PrefixCache] = WeakKeyDictionary()


class TransferLearner(Learner):
    """Groups: early layers, layer3, layer4, head. What is frozen stays bit-identical, BatchNorm included.

    `options` are arguments of fastai's Learner, which take the place of ours.
    """

    _scaler: Any = None
    fit = spreading(Learner.fit, "lr")
    fit_one_cycle = spreading(Learner.fit_one_cycle, "lr_max")
    fit_flat_cos = spreading(Learner.fit_flat_cos, "lr")
    fit_sgdr = spreading(Learner.fit_sgdr, "lr_max")

    def __init__(self, dls: DataLoaders, network: Network, settings: Settings, views: int = 0, **options: Any) -> None:
        release_unused_memory()
        self.settings, self.views, self.entry_block = settings, views, 0
        self.task = task_of(dls, settings.balance)
        self.history: list[Epoch] = []
        self.step_graph: StepGraph | None = None
        if settings.accelerate:
            network.to(memory_format=fast_layout(torch.device(dls.device or "cpu")))
        ours = {
            "loss_func": loss_for(self.task, settings.label_smoothing),
            "opt_func": partial(make_optimizer, name=settings.optimizer, fused=settings.accelerate),
            "metrics": {"Softmax": accuracy, "Sigmoid": accuracy_multi}[self.task.activation],
            "wd": settings.weight_decay,
        }
        super().__init__(
            dls, network.to(dls.device), splitter=parameter_groups, train_bn=False, default_cbs=False, **ours | options
        )
        self.add_cbs(_OWN_CALLBACKS)
        if sys.stdout.isatty() or in_notebook():
            self.add_cb(ProgressCallback)
        self.logger = _print_epoch
        network.dropout.p, network.update_batchnorm = settings.dropout, settings.update_batchnorm
        if self.precision == "fp16":
            self._scaler = torch.amp.GradScaler(dls.device.type)
            self.add_cb(LossScaling)
        self.freeze()

    @property
    def precision(self) -> str:
        """What the model computes in: "fp32", "bf16" or "fp16"."""
        device, wanted = self.model.fc.weight.device, self.settings.precision
        if device.type == "cuda" and (asked := vars(self).get("mixed_precision")):  # From `to_fp16` or `to_bf16`.
            return str(asked.amp_mode.value)
        return pick_precision(device, wanted, self.settings.accelerate)

    @property
    def active_scaler(self) -> Any:
        """Our gradient scaler, unless `to_fp16` has brought fastai's, which steps itself."""
        return None if "mixed_precision" in vars(self) and self.mixed_precision.scaler.is_enabled() else self._scaler

    @property
    def calibration(self) -> Calibration | None:
        """Set when a stage is saved, and void once the model trains on or loads other weights."""
        return self.model.calibration  # type: ignore[no-any-return]

    @property
    def prefix_cache(self) -> PrefixCache:
        """Shared with every Learner on the same loaders."""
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

    def rates(self, lr: Any) -> Any:
        """What a fit makes of `lr`: a slice becomes a rate for each group, spread over those that train."""
        return spread(lr, self.splitter(self.model))

    def parameter_counts(self) -> dict[str, int]:
        """How many weights are "trainable", and how many "frozen"."""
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
        """The model's output for pixels, or for the activations that enter a later block."""
        if self.settings.accelerate and not entry_block:
            x = x.contiguous(memory_format=fast_layout(x.device))
        if self.step_graph and self.model.training and (replayed := self.step_graph.logits(x)) is not None:
            return replayed
        with arithmetic(x.device, self.precision, self.settings.accelerate):
            logits: Tensor = self.model(x, entry_block) if entry_block else self.model(x)
        return logits

    def get_preds(self, *arguments: Any, **options: Any) -> Any:
        """As fastai's. Once there is a calibration, it gives the export's probabilities and answers."""
        if not (calibration := self.calibration):
            return super().get_preds(*arguments, **options)

        def activation(logits: Tensor) -> Tensor:
            return torch.from_numpy(calibration.probabilities(self.task, logits.numpy(force=True)))

        def decodes(probabilities: Tensor) -> Tensor:
            answers = torch.from_numpy(self.task.decide(probabilities.numpy(), calibration.thresholds))
            return answers if self.task.multi_label else answers.int().argmax(dim=-1)

        with overriding(self.loss_func, "activation", activation), overriding(self.loss_func, "decodes", decodes):
            return super().get_preds(*arguments, **options)

    def fast_memory(self) -> AbstractContextManager[None]:
        """The allocator's setting for a long pass."""
        return keeping_freed_memory() if self.settings.accelerate else nullcontext()

    def _do_fit(self) -> None:
        self.model.calibration = None
        try:
            with self.fast_memory():
                super()._do_fit()
        finally:
            self.step_graph = None

    def _fitting_graph(self) -> StepGraph | None:
        on_gpu = self.settings.accelerate and has_graphs(next(self.model.parameters()).device)
        if not on_gpu or needs_each_step(self.model, list(self.cbs)):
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
            with self.fast_memory() if len(dl) > 1 else nullcontext():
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
        if scaler := self.active_scaler:
            scaler.step(self.opt)
            scaler.update()
        else:
            self.opt.step()

    def export(
        self, fname: str | Path = "export.pkl", pickle_module: Any = cloudpickle, pickle_protocol: int = 4
    ) -> None:
        """As fastai's, but atomic, safe in the middle of a fit, and without this machine's paths."""
        write_file(self.path / fname, self.to_pickle(pickle_module, pickle_protocol))

    def to_pickle(self, pickle_module: Any = cloudpickle, pickle_protocol: int = 4) -> bytes:
        """What `export` writes."""
        twin = copy.copy(self)
        for callback in self.cbs:
            twin.__dict__.pop(callback.name, None)
        twin._end_cleanup()
        twin.dls, twin.cbs, twin.logger = self.dls.new_empty(), L(), _print_epoch
        twin.opt = twin._scaler = twin.scaler = twin.loss_grad = twin.step_graph = None
        # Windows cannot open a PosixPath.
        twin.path = twin.dls.path = CallWhenLoaded(Path)
        twin.model_dir = "models"
        twin.settings = CallWhenLoaded(make_settings, self.settings.model_dump(mode="json", exclude=_LOCAL))  # type: ignore[assignment]
        twin.add_cbs(_OWN_CALLBACKS)
        torch.save(twin, content := io.BytesIO(), pickle_module=pickle_module, pickle_protocol=pickle_protocol)
        return portable(content.getvalue())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "task" not in state:  # Format 1, whose loss held the calibration.
            self.task, self.model.calibration = make_task(self.dls.vocab, False), self.loss_func.calibration


def drop_prefix_cache(dls: DataLoaders) -> None:
    """Frees the activations that Learners on these loaders have stored."""
    if cache := _caches.pop(dls.train, None):
        cache.tables.clear()


def _print_epoch(row: Sequence[Any]) -> None:
    print("  ".join(f"{value:.4f}" if isinstance(value, float) else str(value) for value in row))
