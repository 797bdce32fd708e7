"""When the prefix cache and the CUDA graph must step aside."""

from typing import Any

from fastai.callback.core import GatherPredsCallback
from fastai.callback.fp16 import MixedPrecision

from ..backbones.network import Network
from ..batches.fast_dl import FastDL
from ..batches.recognise import describe

_BATCH_EVENTS = (
    "before_batch", "after_pred", "after_loss", "before_backward", "after_backward", "before_step", "after_step",
    "after_batch",
)  # fmt: skip
_BLIND = {
    "TrainEvalCallback", "Recorder", "CastToTensor", "ProgressCallback", "ParamScheduler", "LRFinder",
    "TerminateOnNaNCallback", "GradientClip", "GradientAccumulation", "ShortEpochCallback",
}  # fmt: skip


def needs_pixels(dl: Any, network: Any, callbacks: list[Any], training: bool) -> bool:
    """True unless everything that could look at the input, or at a frozen block, is known not to."""
    if not (isinstance(dl, FastDL) and isinstance(network, Network) and dl.reads_photos and describe(dl)):
        return True
    cut = network.cut()
    skipped = {module for block in network.sequence[:cut] for module in block.modules()}
    hooked = (module for module in network.modules() if module._forward_hooks or module._forward_pre_hooks)
    return (
        not cut
        or any(module.training for module in skipped)
        or any(skipped.intersection(module.modules()) for module in hooked)
        or any(_may_look(callback, training) for callback in callbacks if type(callback) is not MixedPrecision)
    )


def needs_each_step(network: Any, callbacks: list[Any]) -> bool:
    """True unless nothing could watch or change the model between two training batches."""
    hooks = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return (
        not (isinstance(network, Network) and network.can_split)
        or any(getattr(module, kind) for module in network.modules() for kind in hooks)
        or any(_may_look(callback, training=True) for callback in callbacks)
    )


def _may_look(callback: Any, training: bool) -> bool:
    kind = type(callback)
    if kind is GatherPredsCallback:
        return bool(callback.with_input)
    if getattr(kind, "ignores_pixels", False) or (kind.__module__.startswith("fastai.") and kind.__name__ in _BLIND):
        return False
    runs = callback.run_train if training else callback.run_valid
    return runs and any(hasattr(kind, event) or event in vars(callback) for event in _BATCH_EVENTS)
