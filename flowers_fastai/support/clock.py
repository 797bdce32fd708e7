"""When the present command began."""

import time
from contextvars import ContextVar

command_began: ContextVar[float | None] = ContextVar("command_began", default=None)


def take_start() -> float:
    """On the monotonic clock: the moment that the program noted before its imports, or else now."""
    began = command_began.get() or time.monotonic()
    command_began.set(None)
    return began
