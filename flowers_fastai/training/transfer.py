"""`transfer_learner`: from loaders and a backbone's name to a Learner."""

from collections.abc import Callable
from typing import Any

from fastai.data.core import DataLoaders

from ..backbones.build import build_network, remarks_on
from ..batches.loaders import adapt_loaders
from ..support.terminal import say
from .learner import TransferLearner

# train_all smooths harder, and calibrates afterwards. A Learner fitted by hand shows its raw probabilities.
_UNCALIBRATED_SMOOTHING = 0.1
_FASTAI_ARGUMENTS = ("metrics", "cbs", "loss_func", "opt_func", "lr", "wd", "wd_bn_bias", "moms", "path", "model_dir")


def transfer_learner(
    dls: DataLoaders, backbone: str | Callable[..., Any] | None = None, *, views: int = 0, **settings: Any
) -> TransferLearner:
    """A Learner on a pretrained backbone, frozen but for a fresh linear head.

    Any setting may be given by name, and so may fastai's `metrics`, `cbs`, `loss_func`, `opt_func`, `lr`, `wd`,
    `wd_bn_bias`, `moms`, `path` and `model_dir`. `views=N` reuses N augmented copies of each photo, so that frozen
    layers run N times and not once an epoch.

    >>> learn = transfer_learner(image_dls("photos/"), "dinov2", metrics=error_rate)
    >>> learn.fine_tune(3)
    """
    options = {name: value for name in _FASTAI_ARGUMENTS if (value := settings.pop(name, None)) is not None}
    if backbone:  # From habit, it may be torchvision's function of that name.
        settings["backbone"] = getattr(backbone, "__name__", backbone)
    dls, chosen = adapt_loaders(dls, {**settings, "views": views})
    if "label_smoothing" not in chosen.model_fields_set:
        chosen = chosen.model_copy(update={"label_smoothing": _UNCALIBRATED_SMOOTHING})
    network = build_network(chosen, len(dls.vocab), chosen.seed)
    for remark in remarks_on(chosen.backbone, network):
        say(remark)
    learn = TransferLearner(dls, network, chosen, views, **options)
    if views:  # Fine-tuning layer4 after the head then runs no frozen layer again.
        learn.prefix_cache.also_keep = {network.cut(network.first_layer("layer4"))}
    return learn
