"""From the arguments of a training command to its settings, its data and its folder."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..datasets.photo_set import PhotoSet
from ..datasets.seen import SeenPhotos
from ..datasets.sources import BUILT_IN, DataSource
from ..photos.pixel_store import PixelStore
from ..runs.folder import RunFolder
from ..runs.opening import OpenRun
from ..settings.checking import with_changes
from ..settings.fields import MODEL_SHAPE, Settings
from ..settings.ini_file import resolve_settings
from ..support.errors import UsageError
from .saved_models import chosen_stage, shape_of


@dataclass(frozen=True)
class Request:
    source: DataSource
    settings: Settings
    earlier: SeenPhotos | None = None
    """The photos of the run that this one continues from."""

    @classmethod
    def of(cls, data: "DataSource | None", base: Settings | str | Path | None, values: dict[str, Any]) -> "Request":
        """`values` go over `base`, which may name a settings file."""
        if isinstance(data, str | os.PathLike):
            values = {**values, "data": data if data in BUILT_IN else os.path.abspath(Path(data).expanduser())}
            data = None
        settings = with_changes(base, values) if isinstance(base, Settings) else resolve_settings(values, base)
        source = settings.data if data is None else data
        if not settings.from_run:
            return cls(source, settings)
        # The earlier run's model comes with its weights.
        earlier = RunFolder(settings.from_run)
        shape = shape_of(earlier, chosen_stage(earlier)).model_dump(include=MODEL_SHAPE - settings.model_fields_set)
        return cls(source, settings.model_copy(update=shape), earlier.seen_photos(PixelStore(settings.cache_gb)))

    def run_on(self, photos: PhotoSet) -> OpenRun:
        """The run that is asked for, once its photos are known."""
        settings = self.settings
        folder = RunFolder(settings.out or settings.exports_dir / _run_name(photos.name, settings))
        if settings.from_run and settings.from_run.resolve() == folder.path.resolve():
            raise UsageError("A run cannot replace the run that it continues from. Choose another folder with --out.")
        if not isinstance(self.source, str):  # A DataFrame has no file, but the run's own list can repeat it.
            settings = settings.model_copy(update={"data": str(folder.splits_file.absolute())})
        return OpenRun(folder, settings, photos)


def _run_name(data: str, settings: Settings) -> str:
    share = f"-{100 * settings.fraction:g}pct" if settings.fraction < 1 else ""
    name = re.sub(r"[^\w.-]+", "_", f"{data}-{settings.backbone}-{settings.preset}{share}")
    if settings.from_run:
        earlier = settings.from_run.resolve().name
        return f"{earlier if earlier.startswith(f'{name}-continued') else name}-continued"
    return name
