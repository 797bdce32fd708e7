"""Tensors with a few facts beside them, as safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from ..support.errors import FlowersError


def to_safetensors(tensors: Mapping[str, Tensor], facts: object) -> bytes:
    """`facts` is anything that JSON can hold."""
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(dense, {"facts": json.dumps(facts)})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """The tensors and the facts."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
            return tensors, json.loads(file.metadata()["facts"])
    except safetensors.SafetensorError, FileNotFoundError, ValueError:
        raise FlowersError(f'"{path}" is missing or damaged.') from None
