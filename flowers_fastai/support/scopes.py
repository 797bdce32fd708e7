"""Changes to the whole process that last only while our code runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps


def shared_scope(change: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager[None]]:
    """As `contextmanager`, for scopes that nest or overlap in threads: the first in enters, the last out leaves."""
    lock, undo, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    @wraps(change)
    def scope() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                undo.enter_context(contextmanager(change)())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return scope


@contextmanager
def overriding(owner: object, name: str, value: object) -> Iterator[None]:
    """Gives an object's attribute another value within the block."""
    attributes = vars(owner)
    before = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        attributes.update(before)
        if not before:
            del attributes[name]
