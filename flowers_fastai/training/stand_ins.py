"""Stand-ins for what a saved Learner holds that only the Python and the libraries that saved it could use."""

import opcode
from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

from cloudpickle.cloudpickle import _builtin_type

STAND_INS = {
    ("cloudpickle.cloudpickle", "_builtin_type"): "_stored_type",
    ("plum._function", "Function"): "_StoredMethods",
    ("plum._method", "MethodList"): "_StoredList",
    ("plum._method", "Method"): "_StoredList",
    ("plum._resolver", "Resolver"): "_StoredList",
    ("plum._signature", "Signature"): "_StoredList",
}
"""For a name in a pickle, the name in this module that takes its place."""

# What may come before the RESUME with which every function begins.
_PROLOGUE = ("COPY_FREE_VARS", "MAKE_CELL", "EXTENDED_ARG", "RETURN_GENERATOR", "POP_TOP")
# Places among CodeType's arguments.
_BYTECODE, _QUALIFIED_NAME, _FREE_VARIABLES = 6, 12, 16


class _StoredList(list[Any]):
    """Takes any items and any attributes, and so any of plum's private objects."""


class _StoredMethods(_StoredList):
    """Turns plum's Function, which a transform of format 1 holds whole, into the list that a transform now expects."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.extend((method, precedence) for method, _, precedence in (*state["_resolved"], *state["_pending"]))


def _stored_type(name: str) -> Any:
    return _runnable_code if name == "CodeType" else _builtin_type(name)


def _runnable_code(*parts: Any) -> CodeType:
    """cloudpickle saves a local function as bytecode, which would crash any other release of Python."""
    if parts[_QUALIFIED_NAME] == "Transform.__init__.<locals>.wrapped_enc":
        return _forwarding(print).__code__
    first = next((name for step in parts[_BYTECODE][::2] if (name := opcode.opname[step]) not in _PROLOGUE), None)
    if first == "RESUME":
        return CodeType(*parts)
    # A label's getter, for one, is never called for an answer. So only a call fails.
    return _refuse.__code__.replace(co_freevars=parts[_FREE_VARIABLES])


def _forwarding(f: Callable[..., Any]) -> Callable[..., Any]:
    """As the function that fastai puts around a getter without a name, such as an `attrgetter`."""
    return lambda *arguments, **options: f(*arguments, **options)


def _refuse(*arguments: Any, **options: Any) -> NoReturn:
    from flowers_fastai.support.errors import FlowersError  # It runs with the globals of the function it stands for.

    raise FlowersError(
        "This Learner uses a function of your own that another release of Python saved, so it cannot run here. "
        "Use the run's model.onnx, or build the Learner again and export it."
    )
