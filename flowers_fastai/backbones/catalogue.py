"""A backbone's name, its own preprocessing and its licence."""

import json
from typing import Any, NamedTuple

import timm

from ..photos.preprocessing import Preprocessing
from ..settings.fields import ModelSettings
from ..support.errors import FlowersError, UsageError, did_you_mean
from .downloads import download

RESNET50 = "resnet50.tv_in1k"
_HUB = "hf-hub:"
_DINOV2 = {"input_size": (3, 224, 224), "crop_pct": 0.875}  # As its paper classifies, and not timm's 518 pixels.
_ALIASES: dict[str, tuple[str, dict[str, Any]]] = {
    "resnet50": (RESNET50, {}),
    "dinov2": ("vit_small_patch14_dinov2.lvd142m", _DINOV2),
    "dinov2-base": ("vit_base_patch14_dinov2.lvd142m", _DINOV2),
}
_CROP_MODES = {"center": "crop", "squash": "squish", "border": "border"}
_PERMISSIVE = ("apache-2.0", "mit", "bsd-2-clause", "bsd-3-clause", "cc-by-4.0", "cc0-1.0")


class Backbone(NamedTuple):
    architecture: str
    """The name that timm builds it by."""
    trained_with: dict[str, Any]
    """timm's `pretrained_cfg`."""
    arguments: dict[str, Any]

    @property
    def licence(self) -> str:
        return str(self.trained_with["license"] or "unknown")

    @property
    def is_permissive(self) -> bool:
        return self.licence.lower() in _PERMISSIVE


def is_backbone(name: str) -> bool:
    """Whether `find_backbone` would look for it."""
    return name in _ALIASES or name.startswith(_HUB) or bool(timm.is_model(name))


def find_backbone(backbone: str) -> Backbone:
    """From one of our short names, a timm name, or `hf-hub:OWNER/NAME`."""
    if backbone.startswith(_HUB):
        return _from_hub(backbone.removeprefix(_HUB))
    name, overrides = _ALIASES.get(backbone, (backbone, {}))
    try:
        found = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        found = None
    if found is None:
        hint = did_you_mean(backbone, [*_ALIASES, *timm.list_models(), *timm.list_pretrained()])
        raise UsageError(f'There is no backbone "{backbone}". Give resnet50, dinov2 or a timm name.{hint}')
    return Backbone(name, {**found.to_dict(remove_null=False), **overrides}, {})


def _from_hub(repository: str) -> Backbone:
    file = download(repository, ["config.json"], way_out="Check the name.")
    try:
        config = json.loads(file.read_bytes())
        stated, usual = config.get("pretrained_cfg", config), timm.get_pretrained_cfg(config["architecture"])
        own = usual.to_dict(remove_null=False) | stated  # type: ignore[union-attr]
    except ValueError, KeyError, RuntimeError, AttributeError:
        raise FlowersError(f'"{repository}" is not a timm model: its config.json names no timm architecture.') from None
    own |= {"hf_hub_id": repository, "hf_hub_filename": None, "license": stated.get("license")}
    own |= {key: config[key] for key in ("num_classes", "label_names") if key in config}
    return Backbone(config["architecture"], own, {"num_classes": own["num_classes"], **config.get("model_args", {})})


def preprocessing_for(settings: ModelSettings) -> Preprocessing:
    """As the backbone's weights were validated, at the size that the settings ask for."""
    own = find_backbone(settings.backbone).trained_with
    size = settings.image_size or own["input_size"][-1]
    mode: Any = _CROP_MODES[own["crop_mode"]] if settings.resize == "auto" else settings.resize
    margin = 0 if mode == "whole" else max(0, round((size / own["crop_pct"] - size) / 2))
    interpolation: Any = "bilinear" if own["interpolation"] == "bilinear" else "bicubic"
    return Preprocessing(size, size + 2 * margin, mode, interpolation, tuple(own["mean"]), tuple(own["std"]))
