"""Tables for the terminal, in which users' text stays text."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..support.wording import visible

_NEVER_WRAPS = 10_000


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """To standard output, with a line for each row however wide it is."""
    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    Console(width=_NEVER_WRAPS, highlight=False).print(table)
