"""A backbone's name, its own preprocessing and its pretrained weights."""

import sys
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
from torch import nn

from ..photos.preprocessing import Preprocessing
from ..settings.fields import ModelSettings
from ..support.errors import FlowersError, UsageError, did_you_mean

RESNET50 = "resnet50.tv_in1k"
_DINOV2 = {"input_size": (3, 224, 224), "crop_pct": 0.875}  # As its paper classifies, and not timm's 518 pixels.
_ALIASES: dict[str, tuple[str, dict[str, Any]]] = {
    "resnet50": (RESNET50, {}),
    "dinov2": ("vit_small_patch14_dinov2.lvd142m", _DINOV2),
    "dinov2-base": ("vit_base_patch14_dinov2.lvd142m", _DINOV2),
}


def is_backbone(name: str) -> bool:
    return name in _ALIASES or bool(timm.is_model(name))


def configuration(backbone: str) -> tuple[str, dict[str, Any]]:
    """The timm name, and what its weights were trained with."""
    name, overrides = _ALIASES.get(backbone, (backbone, {}))
    try:
        found = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        found = None
    if found is None:
        hint = did_you_mean(backbone, [*_ALIASES, *timm.list_models(), *timm.list_pretrained()])
        raise UsageError(f'There is no backbone "{backbone}". Give resnet50, dinov2 or a timm name.{hint}')
    return name, {**found.to_dict(), **overrides}


def preprocessing_for(settings: ModelSettings) -> Preprocessing:
    own = configuration(settings.backbone)[1]
    size = settings.image_size or own["input_size"][-1]
    margin = 0 if settings.resize == "whole" else max(0, round((size / own["crop_pct"] - size) / 2))
    interpolation: Any = "bilinear" if own["interpolation"] == "bilinear" else "bicubic"
    return Preprocessing(size, size + 2 * margin, settings.resize, interpolation, own["mean"], own["std"])


def pretrained_model(settings: ModelSettings) -> Any:
    """timm's model with its weights and its own head."""
    name, own = configuration(settings.backbone)
    sized: dict[str, Any] = {"img_size": preprocessing_for(settings).size} if own["fixed_input_size"] else {}
    model = timm.create_model(name, **sized)
    if settings.weights != "random":
        _load(model, Path(settings.weights).expanduser() if settings.weights else _download(name, own), name)
    return model.eval()


def _download(name: str, own: dict[str, Any]) -> Path:
    repository, file = own.get("hf_hub_id"), "model.safetensors"
    if not repository:
        raise UsageError(f"{name} has no pretrained weights on huggingface.co. Give a file with --weights.")
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except Exception as error:
        raise FlowersError(
            f"The weights of {name} could not be downloaded ({type(error).__name__}). "
            f"Get {file} from https://huggingface.co/{repository} and give it with --weights."
        ) from None


def _load(model: nn.Module, file: Path, name: str) -> None:
    if not file.is_file():
        raise UsageError(f'There is no weights file "{file}".')
    try:
        state = timm.models.load_state_dict(str(file), weights_only=True)
        # Renames the original authors' keys, and fits a position embedding to the input size.
        if adapt := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
            state = adapt(state, model)
    except Exception as error:
        raise FlowersError(f'"{file}" cannot be read as weights of {name} ({type(error).__name__}).') from None
    heads = model.pretrained_cfg["classifier"] or ()  # type: ignore[index]
    head = tuple(f"{prefix}." for prefix in ([heads] if isinstance(heads, str) else heads))
    wanted = model.state_dict()
    fitting = {key: value for key, value in state.items() if key in wanted and value.shape == wanted[key].shape}
    # timm itself would leave what is missing at random values, without a word.
    odd = [key for key in (*wanted, *state) if key not in fitting and not key.startswith(head)]
    if odd := [key for key in odd if not key.endswith("num_batches_tracked")]:
        raise FlowersError(f'"{file}" does not hold weights of {name}: {len(odd)} tensors differ, such as {odd[0]}.')
    model.load_state_dict(fitting, strict=False)
