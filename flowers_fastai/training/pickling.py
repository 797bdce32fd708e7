"""Makes a saved Learner portable: it names only this package's top level, and no path of the machine that made it.

The pickle is rewritten as bytes, so none of its code runs. That also brings those of format 1 up to date.
"""

import io
import pickle
import pickletools
import re
import struct
import zipfile
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import Any

from .stand_ins import STAND_INS

_PACKAGE = __name__.partition(".")[0]
_OUR_MODULE = re.compile(rf"{_PACKAGE}(\.\w+)+")
# cloudpickle stores the source file of each function that it saves by value. A notebook's cell has one too.
_SOURCE_FILE = re.compile(r"(/|[A-Za-z]:[\\/]|\\\\)[^\n]*(\.py|[\\/]site-packages[\\/][^\n]*)")


class CallWhenLoaded:
    """Is unpickled as `function(*arguments)`."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.function, self.arguments


def portable(saved: bytes) -> bytes:
    """From what `torch.save` wrote. It comes back as it is if there is nothing to change."""
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        if (pickled := _rewritten(archive.read(name))) is None:
            return saved
        with zipfile.ZipFile(result := io.BytesIO(), "w") as rewritten:
            for entry in archive.namelist():
                rewritten.writestr(zipfile.ZipInfo(entry), pickled if entry == name else archive.read(entry))
    return result.getvalue()


def _rewritten(pickled: bytes) -> bytes | None:
    steps, parts, changed = list(pickletools.genops(pickled)), [], False
    ends = [start for _, _, start in steps[1:]] + [len(pickled)]
    names = _names_looked_up(steps)
    for (opcode, argument, start), end in zip(steps, ends, strict=True):
        part = original = pickled[start:end]
        if opcode.name == "FRAME":  # Frames state their length, and are optional.
            continue
        if stand_in := STAND_INS.get(names.get(start, ("", ""))):
            unused_names = 2 * pickle.POP if opcode.name == "STACK_GLOBAL" else b""
            part = unused_names + pickle.GLOBAL + f"{_PACKAGE}\n{stand_in}\n".encode()
        elif opcode.name == "GLOBAL":
            module, name = names[start]
            part = pickle.GLOBAL + f"{_neutral(module)}\n{name}\n".encode()
        elif opcode.name.endswith("UNICODE") and (text := _neutral(str(argument))) != argument:
            part = pickle.BINUNICODE + struct.pack("<I", len(encoded := text.encode(errors="surrogatepass"))) + encoded
        changed |= part != original
        parts.append(part)
    return b"".join(parts) if changed else None


def _names_looked_up(steps: list[tuple[pickletools.OpcodeInfo, Any, int | None]]) -> dict[int | None, tuple[str, str]]:
    """For each place where the pickle asks for a class or a function, its module and its name."""
    names: dict[int | None, tuple[str, str]] = {}
    memo: dict[int, Any] = {}
    below = top = None  # The last two values pushed, as far as they are text.
    for opcode, argument, start in steps:
        match opcode.name:
            case "FRAME":
                pass
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = top
            case "BINGET" | "LONG_BINGET":
                below, top = top, memo[argument]
            case "GLOBAL" | "STACK_GLOBAL":
                module, name = argument.split(" ") if argument else (below, top)
                names[start], top = (str(module), str(name)), None
            case _:
                below, top = top, argument
    return names


def _neutral(text: str) -> str:
    if _OUR_MODULE.fullmatch(text):
        return _PACKAGE
    return PureWindowsPath(text).name if _SOURCE_FILE.fullmatch(text) else text
