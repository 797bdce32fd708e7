"""Arguments in, one call out. Each command imports what it needs, so that `--help` is instant."""

import typer

from .answering import embed, evaluate, predict, view
from .data import audit, cache, label
from .exporting import export
from .training import layers, search, train

app = typer.Typer(
    help="From labelled photos to a tested, calibrated, deployable classifier.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (label, audit, train, view, export, predict, evaluate, embed, layers, search, cache):
    app.command()(command)
