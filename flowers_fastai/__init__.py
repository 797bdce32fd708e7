"""Transfer learning on fastai: from labelled photos to a tested, calibrated, deployable classifier."""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .batches.loaders import fast_dls, flowers_dls, image_dls
    from .batches.transforms import Augmentation, FixedView, RandomView
    from .export.writer import ExportOnnx
    from .inference.classifier import Prediction
    from .inference.loading import Run, load
    from .photos.preprocessing import Preprocessing
    from .pipeline import train_all
    from .searching.trials import PruneTrial
    from .settings.fields import Settings
    from .support.errors import FlowersError
    from .training.callbacks import ConfusionStats
    from .training.learner import transfer_learner
    from .workflow.by_hand import finish_run, has_stage, load_stage, save_stage, search

# Importing fastai sets this off, and there is nothing that a user could do about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")

# Loaded on first use, so that answering with an exported model never imports torch.
_HOMES = {
    "batches.loaders": ("fast_dls", "flowers_dls", "image_dls"),
    "batches.transforms": ("Augmentation", "FixedView", "RandomView"),
    "support.errors": ("FlowersError",),
    "export.writer": ("ExportOnnx",),
    "inference.classifier": ("Prediction",),
    "pipeline": ("train_all",),
    "photos.preprocessing": ("Preprocessing",),
    "settings.fields": ("Settings",),
    "inference.loading": ("Run", "load"),
    "training.callbacks": ("ConfusionStats",),
    "training.learner": ("transfer_learner",),
    "searching.trials": ("PruneTrial",),
    "workflow.by_hand": ("finish_run", "has_stage", "load_stage", "save_stage", "search"),
}

__all__ = [
    "Augmentation", "ConfusionStats", "ExportOnnx", "FixedView", "FlowersError", "Prediction", "Preprocessing",
    "PruneTrial", "RandomView", "Run", "Settings", "fast_dls", "finish_run", "flowers_dls", "has_stage", "image_dls",
    "load", "load_stage", "save_stage", "search", "train_all", "transfer_learner",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
