"""Transfer learning on fastai: from labelled photos to a tested, calibrated, deployable classifier."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .batches.loaders import fast_dls, flowers_dls, image_dls
    from .batches.transforms import Augmentation, FixedView, RandomView
    from .export.writer import ExportOnnx
    from .inference.classifier import Prediction
    from .inference.loading import load
    from .inference.run import Run
    from .photos.preprocessing import Preprocessing
    from .pipeline import train_all
    from .searching.trials import PruneTrial
    from .settings.fields import Settings
    from .support.errors import FlowersError
    from .training.callbacks import ConfusionStats
    from .training.transfer import transfer_learner
    from .workflow.by_hand import finish_run, has_stage, load_stage, save_stage, search
    from .workflow.labeller import Labeller

# Loaded on first use, so that answering with an exported model never imports torch.
# Those that are not in __all__ are here for pickles, which name them at this level, so that modules may move.
_HOMES = {
    "backbones.families": ("ClassTokenBlock", "Embedding", "TokenPool"),
    "backbones.network": ("Network", "parameter_groups"),
    "batches.fast_dl": ("FastDL",),
    "batches.loaders": ("PhotoLoaders", "fast_dls", "flowers_dls", "image_dls", "labels_of"),
    "batches.transforms": ("Augmentation", "FixedView", "OpenPhoto", "RandomView"),
    "datasets.photo_set": ("Photo",),
    "export.writer": ("ExportOnnx",),
    "inference.classifier": ("Prediction",),
    "inference.loading": ("load",),
    "inference.run": ("Run",),
    "photos.preprocessing": ("Preprocessing",),
    "pipeline": ("train_all",),
    "runs.records": ("Epoch",),
    "searching.trials": ("PruneTrial",),
    "settings.checking": ("make_settings",),
    "settings.fields": ("Settings",),
    "support.errors": ("FlowersError",),
    "tasks.calibration": ("Calibration",),
    "tasks.one_label": ("OneLabel",),
    "tasks.several_labels": ("SeveralLabels",),
    "training.callbacks": ("ConfusionStats", "KeepHistory", "Recorder", "_SmoothLoss"),
    "training.learner": ("TransferLearner", "_print_epoch"),
    "training.loss": ("BalancedBinaryCrossEntropy", "BalancedCrossEntropy"),
    "training.optimizers": ("make_optimizer",),
    "training.stand_ins": ("_StoredList", "_StoredMethods", "_stored_type"),
    "training.transfer": ("transfer_learner",),
    "workflow.by_hand": ("finish_run", "has_stage", "load_stage", "save_stage", "search"),
    "workflow.labeller": ("Labeller",),
}

__all__ = [
    "Augmentation", "ConfusionStats", "ExportOnnx", "FixedView", "FlowersError", "Labeller", "Prediction",
    "Preprocessing", "PruneTrial", "RandomView", "Run", "Settings", "fast_dls", "finish_run", "flowers_dls",
    "has_stage", "image_dls", "load", "load_stage", "save_stage", "search", "train_all", "transfer_learner",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
