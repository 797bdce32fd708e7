"""Tells whether a user's objective is still the one that a stored study was searched with."""

import functools
import hashlib
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
from fastai.data.core import DataLoaders

from ..batches.loaders import photos_of
from ..batches.recognise import arguments_of

_PACKAGE = __name__.partition(".")[0]
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (type(None), int, float, complex, str, bytes, range, slice, PurePath, type(...))


def fingerprint(objective: Any) -> str:
    """Changes with the objective's code, and with all of the user's code and values that it can reach.

    What cannot be compared gives a new fingerprint each time, so it continues no study.
    """
    try:
        return hashlib.sha256("\n".join(_describe(objective, {}, frozenset())).encode(errors="replace")).hexdigest()[
            :16
        ]
    except Exception:  # Pickling a library's object fails in any number of ways.
        return uuid.uuid4().hex


def _describe(value: Any, seen: dict[object, Any], names: frozenset[str]) -> Iterator[str]:
    """`names` are those in the code that reached `value`: the attributes that it may read of a module."""
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, ModuleType | FunctionType | type) and _is_installed(value):
        yield f"{getattr(value, '__module__', '')} {value.__name__}"
    elif (key := (id(value), names if isinstance(value, ModuleType) else None)) not in seen:
        if isinstance(value, FunctionType):
            names = frozenset(_names_in(value.__code__))
        if not isinstance(value, tuple):  # Equal constants may or may not be one object.
            seen[key] = value
        yield type(value).__name__
        for part in _parts(value, names):
            yield from _describe(part, seen, names)
        yield "end"


def _parts(value: Any, names: frozenset[str]) -> list[Any]:
    if isinstance(value, FunctionType):
        read = {name: value.__globals__[name] for name in sorted(names) if name in value.__globals__}
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, closure, read]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, ModuleType):
        return [(name, vars(value)[name]) for name in sorted(names) if name in vars(value)]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
    if isinstance(value, DataLoaders):  # Their random state moves with every epoch.
        return [photos_of(value).fingerprint(), repr(getattr(value, "settings", None)), value.bs, *_transforms(value)]
    if isinstance(value, type):
        own = {name: part for name, part in vars(value).items() if not name.startswith("_") or callable(part)}
        return [value.__bases__, own]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, property):
        return [value.fget]
    if not _is_installed(type(value)):
        return [type(value), vars(value)]
    return [hashlib.sha256(cloudpickle.dumps(value)).hexdigest()]


def _transforms(dls: DataLoaders) -> list[str]:
    return [repr(arguments_of(step)) for steps in (dls.train.after_item, dls.train.after_batch) for step in steps.fs]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_installed(thing: Any) -> bool:
    """Libraries are taken not to change between two searches."""
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or "__main__"
    if name == "__main__" or name not in sys.modules:
        return False
    file = getattr(sys.modules[name], "__file__", None)
    return name.partition(".")[0] in (_PACKAGE, *sys.stdlib_module_names) or bool(file and file.startswith(_INSTALLED))
