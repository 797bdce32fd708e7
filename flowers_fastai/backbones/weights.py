"""timm's model with its pretrained weights, or with those of a file."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
from timm.models import _builder
from torch import nn

from ..settings.fields import ModelSettings
from ..support.errors import FlowersError, UsageError
from ..support.scopes import overriding
from .catalogue import Backbone, find_backbone, preprocessing_for
from .downloads import download


def pretrained_model(settings: ModelSettings) -> Any:
    """In evaluation mode, and with its own head."""
    backbone = find_backbone(settings.backbone)
    sized: dict[str, Any] = (
        {"img_size": preprocessing_for(settings).size} if backbone.trained_with["fixed_input_size"] else {}
    )
    create = partial(timm.create_model, backbone.architecture, **backbone.arguments | sized)
    if settings.weights == "random":
        return create().eval()
    file = Path(settings.weights).expanduser() if settings.weights else _download(backbone)
    # timm knows how each family's files name their tensors, but leaves missing ones at random values without a word.
    with overriding(_builder, "load_pretrained", partial(_load, file, backbone)):
        return create(pretrained=True).eval()


def _download(backbone: Backbone) -> Path:
    if not (repository := backbone.trained_with["hf_hub_id"]):
        raise UsageError(f"{backbone.architecture} has no weights on huggingface.co. Give a file with --weights.")
    own = backbone.trained_with["hf_hub_filename"]
    names = (
        [own.replace("pytorch_model.bin", "model.safetensors"), own]
        if own
        else ["model.safetensors", "pytorch_model.bin"]
    )
    return download(
        repository, names, f"Or get it from https://huggingface.co/{repository} and give it with --weights."
    )


def _load(
    file: Path, backbone: Backbone, model: nn.Module, filter_fn: Callable[..., Any] | None, strict: bool, **_: Any
) -> None:
    name, own = backbone.architecture, backbone.trained_with
    if not file.is_file():
        raise UsageError(f'There is no weights file "{file}".')
    try:
        state = timm.models.load_state_dict(str(file), weights_only=True)
        if filter_fn:  # Renames the original authors' keys, and fits a position embedding to the input size.
            state = filter_fn(state, model) if len(inspect.signature(filter_fn).parameters) > 1 else filter_fn(state)
    except Exception as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise FlowersError(f'"{file}" cannot be read as weights of {name}: {cause}') from None
    heads = own["classifier"] or ()
    head = tuple(f"{prefix}." for prefix in ([heads] if isinstance(heads, str) else heads))
    if offset := own["label_offset"]:  # Some heads have a background class in front.
        state |= {key: value[offset:] for key, value in state.items() if key.startswith(head)}
    wanted = model.state_dict()
    fitting = {key: value for key, value in state.items() if key in wanted and value.shape == wanted[key].shape}
    odd = [key for key in (*wanted, *(state if strict else ())) if key not in fitting and not key.startswith(head)]
    if odd := [key for key in odd if not key.endswith("num_batches_tracked")]:
        raise FlowersError(f'"{file}" does not hold weights of {name}: {len(odd)} tensors differ, such as {odd[0]}.')
    model.load_state_dict(fitting, strict=False)
