"""Chooses the device and the precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from ..settings.fields import Precision
from ..support.errors import UsageError
from ..support.wording import counted
from .convolutions import FastConvolutions

_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if (device.index or 0) >= torch.get_device_module(device).device_count():
        raise UsageError(f'device is "{name}", and this machine has no such device. Leave it at auto.')
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


def pick_precision(device: torch.device, wanted: Precision = "auto") -> str:
    """Half precision only where it is native: emulated, it is slower than fp32."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    return "bf16" if device.type == "cpu" and _cpu_has_bf16() else "fp32"


def _cpu_has_bf16() -> bool:
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    allowed = limit in ("ALL", "DEFAULT") or any(feature in limit for feature in ("BF16", "FP16", "AMX", "AVX10"))
    return allowed and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def arithmetic(device: torch.device, precision: str, accelerate: bool = True) -> Iterator[None]:
    """How a model computes within: in half precision, or on a CPU in fp32 with fewer products."""
    rerouted = FastConvolutions() if accelerate and (device.type, precision) == ("cpu", "fp32") else nullcontext()
    with torch.autocast(device.type, _HALVES.get(precision), enabled=precision in _HALVES), rerouted:
        yield


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {counted(torch.get_num_threads(), 'thread')}" if device.type == "cpu" else "Apple GPU"
