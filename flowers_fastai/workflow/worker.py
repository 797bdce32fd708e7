"""`flowers search`: one more worker for a run's search. It writes nothing to the run folder."""

from pathlib import Path

from ..runs.folder import RunFolder
from ..runs.locking import replacement_of
from ..runs.opening import OpenRun
from ..settings.ini_file import resolve_settings
from ..support.errors import UsageError
from ..support.terminal import tracking
from .reopen import photos_of_run
from .steps import Search
from .trainer import Trainer


def join_search(run: Path, storage: str, data: str | None, data_dir: Path | None) -> None:
    """Runs trials until the study at the URL `storage` has all of them."""
    folder = RunFolder(run)
    if replacement_of(folder).exists():  # That is the one in training.
        folder = replacement_of(folder)
    if not folder.metrics.stages:
        raise UsageError(f'Trials start from the first stage, which "{run}" has not finished. Join once it has.')
    settings = folder.settings().on(resolve_settings({}))
    trainer = Trainer(OpenRun(folder, settings, photos_of_run(folder, data, data_dir)), storage, owns_folder=False)
    if not (step := next((step for step in trainer.plan() if isinstance(step, Search)), None)):
        raise UsageError(f'"{run}" has no search: its trials setting is 0.')
    with tracking({step.name: trainer.bench(settings).estimate.seconds(step)}) as trainer.tracker:
        trainer.search(step)
