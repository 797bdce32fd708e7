"""Chooses the device and the precision, and sizes memory."""

import ctypes
import gc
import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import torch

from .errors import UsageError
from .settings import Precision

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_MAX_BUDGET = 5 * 10**9
_WORKING_MEMORY = 2 * 10**9
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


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


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, None if precision == "fp32" else _DTYPES[precision], enabled=precision != "fp32")


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} threads" if device.type == "cpu" else "Apple GPU"


def memory_budget(device: torch.device) -> int:
    """The bytes that a cache may take, with room left for training and for the user's other programs."""
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if device.type == "cpu":
        with suppress(OSError, ValueError):  # A container's limit does not show in the machine's figures.
            free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss)
    budget = max(0, int(0.6 * (free - _WORKING_MEMORY)))
    return budget if device.type == "cuda" else min(budget, _MAX_BUDGET)


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, so each step would fault all its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def release_unused_memory() -> None:
    """Between fits. A dropped Learner lives on in a cycle with its callbacks, and leaves holes in the heap."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
