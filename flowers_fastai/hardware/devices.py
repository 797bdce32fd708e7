"""Chooses the device and the precision."""

import os
import random
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from ..settings.fields import Precision
from ..support.errors import UsageError
from ..support.terminal import say
from ..support.wording import counted
from .attention import FastAttention
from .convolutions import FastConvolutions

CPU = torch.device("cpu")
_CPU_WAYS: dict[str, Callable[[], AbstractContextManager[object]]] = {"fp32": FastConvolutions, "bf16": FastAttention}
_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str = "auto") -> torch.device:
    """The named device. "auto" is a GPU that the installed torch can use, or else the CPU."""
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(best if name == "auto" else name)
    if (device.index or 0) >= torch.get_device_module(device).device_count():
        raise UsageError(f'device is "{name}", and this machine has no such device. Leave it at auto.')
    if device.type != "cuda":
        return device
    device = torch.device("cuda", device.index or 0)
    if _has_kernels(device):
        return device
    problem = f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)}"
    if name != "auto":
        raise UsageError(f"{problem}. Install a build that has, or leave device at auto.")
    _say_once(f"{problem}, so the CPU is used.")
    return CPU


_say_once = cache(say)


def _has_kernels(device: torch.device) -> bool:
    """A binary serves later GPUs of its own generation, and PTX ("compute") all later ones."""
    own = torch.cuda.get_device_capability(device)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not builds or any(  # AMD's builds have other names.
        (int(major), int(minor)) <= own and (kind == "compute" or int(major) == own[0]) for kind, major, minor in builds
    )


def fast_layout(device: torch.device) -> torch.memory_format:
    """channels_last, but on Apple's GPU, where older releases of torch compute wrongly with it."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copies without waiting only to CUDA. On Apple's GPU, such a copy can read memory that is already freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


@contextmanager
def own_randomness(device: torch.device = CPU) -> Iterator[None]:
    """Whatever is seeded or drawn within, the caller's random numbers go on afterwards as they would have."""
    state, gpus = random.getstate(), [] if device.type == "cpu" else [device]
    try:
        with torch.random.fork_rng(gpus, device_type=device.type):
            yield
    finally:
        random.setstate(state)


def seed_generators(seed: int, device: torch.device) -> None:
    """Seeds Python, and torch on the CPU and on `device`. Use it within `own_randomness`."""
    random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index or 0].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def pick_precision(device: torch.device, wanted: Precision = "auto", accelerate: bool = True) -> str:
    """Half precision only where it is native: emulated, it is slower than fp32."""
    if wanted != "auto":
        return wanted
    if not accelerate:
        return "fp32"
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    return "bf16" if device.type == "cpu" and _cpu_has_bf16() else "fp32"


def _cpu_has_bf16() -> bool:
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    allowed = limit in ("ALL", "DEFAULT") or any(feature in limit for feature in ("BF16", "FP16", "AMX", "AVX10"))
    return allowed and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def arithmetic(device: torch.device, precision: str, accelerate: bool = True) -> Iterator[None]:
    """How a model computes within: in this precision, and on a CPU by the fastest way for it."""
    rerouted = _CPU_WAYS.get(precision, nullcontext)() if accelerate and device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, _HALVES.get(precision), enabled=precision in _HALVES), rerouted:
        yield


def describe_device(device: torch.device) -> str:
    """Such as "CPU, 2 threads"."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {counted(torch.get_num_threads(), 'thread')}" if device.type == "cpu" else "Apple GPU"
