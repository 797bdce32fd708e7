"""`train_all`: the whole workflow."""

import os
import re
from pathlib import Path
from typing import Any

from .datasets.photo_set import PhotoSet
from .datasets.prepare import prepare_photos
from .datasets.sources import BUILT_IN, DataSource
from .inference.loading import Run
from .runs.folder import RunFolder
from .searching.storage import StudyPlace
from .settings.fields import MODEL_SHAPE, Settings, with_changes
from .settings.ini_file import resolve_settings
from .support.errors import UsageError
from .support.terminal import say, tracking
from .workflow.plan import announce, check_disk, conclude, describe_data
from .workflow.trainer import Trainer


def train_all(
    data: "DataSource | None" = None,
    *,
    settings: Settings | str | Path | None = None,
    overwrite: bool = False,
    storage: str | None = None,
    **values: Any,
) -> Run:
    """Trains, chooses, tests and exports a classifier. Continues an interrupted run, and returns a finished one.

    `data` is "flowers102", "demo", a folder, an archive, a table or a DataFrame. Any setting may be given by name;
    `settings` names a file to read in place of ./settings.ini. `storage` is a PostgreSQL URL for a shared search.
    """
    chosen = _resolve(data, settings, values)
    earlier = RunFolder(chosen.from_run).splits_by_hash() if chosen.from_run else None
    table = None if isinstance(data, str | os.PathLike) else data
    photos = prepare_photos(chosen.data if table is None else table, chosen, earlier)
    describe_data(photos)
    folder = RunFolder(chosen.out or chosen.exports_dir / _run_name(photos, chosen))
    if chosen.from_run and chosen.from_run.resolve() == folder.path.resolve():
        raise UsageError("A run cannot replace the run that it continues from. Choose another folder with --out.")
    if table is not None:
        chosen = chosen.model_copy(update={"data": str(folder.path.absolute() / "splits.csv")})

    with folder.locked():
        is_new = overwrite or not folder.exists()
        if not is_new:
            folder.take_up(chosen, photos)
        if not is_new and folder.metrics().finished:
            say(f'"{folder.path}" is already finished. Add --overwrite to train it afresh.')
        else:
            trainer = Trainer(folder, chosen, photos)
            if storage and chosen.trials:
                StudyPlace(storage).check()
            check_disk(trainer)
            if is_new:
                folder.create(chosen, photos, earlier)
            else:
                folder.write_photos(photos)  # The same photos may have moved.
            with tracking(announce(trainer)) as trainer.tracker:
                if trainer.is_due("feature_extract"):
                    trainer.extract_features()
                if chosen.finetune_epochs and trainer.is_due("finetuned"):
                    trainer.fine_tune()
                if chosen.trials and trainer.is_due("best_optuna"):
                    trainer.search_and_retrain(storage)
                if chosen.refit and not folder.metrics().refit:
                    trainer.refit()
                trainer.publish(folder.metrics().best_stage(), refitted=folder.metrics().refit is not None)
            folder.drop_resume_points()
    conclude(folder)
    return Run(folder.path)


def _resolve(data: "DataSource | None", base: Settings | str | Path | None, values: dict[str, Any]) -> Settings:
    if isinstance(data, str | os.PathLike):
        values = {**values, "data": data if data in BUILT_IN else os.path.abspath(Path(data).expanduser())}
    settings = with_changes(base, values) if isinstance(base, Settings) else resolve_settings(values, base)
    if not settings.from_run:
        return settings
    # The earlier run's model comes with its weights.
    earlier = RunFolder(settings.from_run)
    earlier.metrics()
    inherited = earlier.settings().model_dump(include=MODEL_SHAPE)
    return settings.model_copy(update={k: v for k, v in inherited.items() if k not in settings.model_fields_set})


def _run_name(photos: PhotoSet, settings: Settings) -> str:
    parts = [photos.name, settings.backbone, settings.preset]
    parts += [f"{100 * settings.fraction:g}pct"] * (settings.fraction < 1)
    name = re.sub(r"[^\w.-]+", "_", "-".join(parts))
    if settings.from_run:
        earlier = settings.from_run.resolve().name
        return f"{earlier if earlier.startswith(f'{name}-continued') else name}-continued"
    return name
