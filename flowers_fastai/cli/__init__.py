"""The `flowers` program. Exit status: 0 done, 1 some input failed, 2 a wrong call."""

import sys

from ..support.errors import FlowersError, UsageError, plain_out_of_memory
from .commands import app


def main() -> None:
    """Runs a command, and gives each expected error as one line."""
    # What is piped or redirected is UTF-8, whatever the system's code page.
    sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with plain_out_of_memory():
            app(prog_name="flowers")
    except FlowersError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        _fail(f'"{error.filename}": {error.strerror}.' if error.filename else str(error), 1)


def _fail(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
