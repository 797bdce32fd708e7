"""Commands that train."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..flags import given, setting_flags
from .arguments import DATA, MovedData, MovedDataDir, RunPath

_STORAGE = Option(envvar="FLOWERS_STORAGE", metavar="URL", help="The PostgreSQL database of a shared search.")


@setting_flags()
def train(
    data: Annotated[str | None, Argument(help=f"{DATA} Default: flowers102.")] = None,
    settings: Annotated[Path | None, Option(help="Read this file in place of ./settings.ini.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run, once the new one has finished.")] = False,
    storage: Annotated[str | None, _STORAGE] = None,
    **values: Any,
) -> None:
    """Train, choose, test and export a classifier. The same command continues an interrupted run."""
    from ...support.clock import command_began

    command_began.set(time.monotonic())  # The imports count toward --minutes.
    from ...pipeline import train_all

    try:
        print(train_all(data, settings=settings, overwrite=overwrite, storage=storage, **given(values)).path)
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command continues the run.", err=True)
        raise


@setting_flags("backbone", "preset", "unfreeze_from", "unfreeze_last")
def layers(**values: Any) -> None:
    """List a backbone's layers, their groups, and which of them fine-tuning trains."""
    from ...settings.ini_file import resolve_settings
    from ..layers import print_layers

    print_layers(resolve_settings({**given(values), "weights": "random"}))


def search(
    run: RunPath, storage: Annotated[str, _STORAGE], data: MovedData = None, data_dir: MovedDataDir = None
) -> None:
    """Be one more worker for a run's search."""
    from ...workflow.worker import join_search

    join_search(run, storage, data, data_dir)
