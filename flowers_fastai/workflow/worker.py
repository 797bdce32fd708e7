"""`flowers search`: one more worker for a run's search. It writes nothing to the run folder."""

from pathlib import Path

from ..runs.folder import RunFolder
from ..searching.studies import summarise_study
from ..settings.fields import MachineSettings
from ..settings.ini_file import resolve_settings
from ..support.errors import UsageError
from ..support.terminal import say, tracking
from .plan import search_seconds
from .reopen import photos_of_run
from .trainer import Trainer, describe_search


def join_search(run: Path, storage: str, data: str | None, data_dir: Path | None) -> None:
    folder = RunFolder(run)
    if "feature_extract" not in folder.metrics().stages:
        raise UsageError(f'Trials start from the first stage, which "{run}" has not finished. Join once it has.')
    settings = folder.settings()
    if not settings.trials:
        raise UsageError(f'"{run}" has no search: its trials setting is 0.')
    settings = settings.model_copy(update=resolve_settings({}).model_dump(include=set(MachineSettings.model_fields)))
    trainer = Trainer(folder, settings, photos_of_run(folder, data, data_dir), pretrained=False)
    study = trainer.open_study(storage)
    with tracking({"search": search_seconds(trainer)}) as trainer.tracker:
        trainer.search(study, owns_folder=False)
    say(describe_search(summarise_study(study.study)))
