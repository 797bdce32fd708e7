"""`train_all`: the whole workflow."""

from pathlib import Path
from typing import Any

from .datasets.announce import announce_data
from .datasets.sources import DataSource
from .hardware.devices import own_randomness
from .inference.run import Run
from .runs.opening import open_run
from .searching.storage import StudyStorage
from .settings.fields import Settings
from .support.errors import plain_out_of_memory
from .support.terminal import say, tracking
from .workflow.announce import announce_plan, check_disk, conclude
from .workflow.request import Request
from .workflow.trainer import Trainer


def train_all(
    data: DataSource | None = None,
    *,
    settings: Settings | str | Path | None = None,
    overwrite: bool = False,
    storage: str | None = None,
    **values: Any,
) -> Run:
    """Trains, chooses, tests and exports a classifier. Continues an interrupted run, and returns a finished one.

    `data` is "flowers102", "demo", a folder, an archive, a table or a DataFrame. Any setting may be given by name;
    `settings` is a `Settings`, or a file to read in place of ./settings.ini. With `overwrite`, the run replaces the
    one in its folder once it has finished. `storage` is a PostgreSQL URL for a shared search.

    >>> train_all("photos/", minutes=5).predict("rose.jpg")
    """
    request = Request.of(data, settings, values)
    photos = request.photos()
    announce_data(photos)
    wanted = request.run_on(photos)
    with open_run(wanted, request.earlier, overwrite) as run, plain_out_of_memory(), own_randomness():
        if run.folder.metrics.finished:
            say(f'"{wanted.folder.path}" is already finished. Add --overwrite to train it afresh.')
        else:
            trainer = Trainer(run, storage, began=request.began)
            if storage and run.settings.trials:
                StudyStorage(storage).check()
            check_disk(trainer)
            with tracking(announce_plan(trainer, wanted.folder)) as trainer.tracker:
                while step := trainer.next_step():
                    trainer.execute(step)
                trainer.publish()
    conclude(wanted.folder)
    return Run(wanted.folder.path)
