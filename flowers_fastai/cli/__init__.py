"""The `flowers` program. Exit status: 0 done, 1 some input failed, 2 a wrong call."""

import sys

from ..support.errors import FlowersError, UsageError
from .commands import app


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="flowers")
    except FlowersError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        _fail(f'"{error.filename}": {error.strerror}.' if error.filename else str(error), 1)
    except MemoryError:
        _fail("Out of memory. Lower --memory-gb or --batch-size, and run the command again.", 1)


def _fail(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
