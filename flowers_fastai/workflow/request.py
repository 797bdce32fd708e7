"""From the arguments of a training command to its settings, its data and its folder."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..datasets.folds import FEW_PHOTOS
from ..datasets.photo_set import PhotoSet
from ..datasets.prepare import prepare_photos
from ..datasets.seen import SeenPhotos
from ..datasets.sources import BUILT_IN, DataSource
from ..datasets.unlabelled import find_unlabelled, with_safe_unlabelled
from ..photos.pixel_store import PixelStore
from ..runs.folder import RunFolder
from ..runs.opening import OpenRun
from ..settings.checking import with_changes
from ..settings.fields import MODEL_SHAPE, RECIPE, Settings
from ..settings.ini_file import resolve_settings
from ..support.clock import take_start
from ..support.errors import UsageError
from .saved_models import chosen_stage, run_to_inherit, shape_of
from .size_limit import check_limit, needs_student


@dataclass(frozen=True)
class Request:
    source: DataSource
    settings: Settings
    began: float
    """On the monotonic clock."""
    earlier: SeenPhotos | None = None
    """The photos of the run that this one continues from."""

    @classmethod
    def of(cls, data: DataSource | None, base: Settings | str | Path | None, values: dict[str, Any]) -> Request:
        """`values` go over `base`, which may name a settings file."""
        began = take_start()
        if isinstance(data, str | os.PathLike):
            values = {**values, "data": data if data in BUILT_IN else os.path.abspath(Path(data).expanduser())}
            data = None
        settings = _resolve(base, values, is_table=data is not None)
        source = settings.data if data is None else data
        if not (earlier := run_to_inherit(settings)):
            return cls(source, settings, began)
        # The earlier run's model comes with its weights.
        shape, is_auto = shape_of(earlier, chosen_stage(earlier)), settings.preset == "auto"
        inherited = shape.model_dump(include=MODEL_SHAPE if is_auto else MODEL_SHAPE - settings.model_fields_set)
        return cls(
            source, settings.model_copy(update=inherited), began, earlier.seen_photos(PixelStore(settings.cache_gb))
        )

    def photos(self) -> PhotoSet:
        """Found, checked and split, with those of `--unlabelled`."""
        settings, fold_under = self.settings, None
        more = find_unlabelled(settings.unlabelled) if settings.unlabelled else []
        if settings.preset == "auto":  # A student needs photos that it has not seen, to be calibrated and tested on.
            fold_under = 0 if more or needs_student(settings) else FEW_PHOTOS
        photos = prepare_photos(self.source, settings, self.earlier, fold_under)
        if more and photos.folds:
            raise UsageError("--unlabelled cannot apply: a student needs about ten labelled photos a class.")
        if not settings.max_mb:
            return photos
        check_limit(settings, photos)
        return with_safe_unlabelled(photos, more, PixelStore(settings.cache_gb))

    def run_on(self, photos: PhotoSet) -> OpenRun:
        """The run that is asked for, once its photos are known."""
        settings = self.settings
        folder = RunFolder(settings.out or settings.exports_dir / _run_name(photos.name, settings))
        if settings.from_run and settings.from_run.resolve() == folder.path.resolve():
            raise UsageError("A run cannot replace the run that it continues from. Choose another folder with --out.")
        if not isinstance(self.source, str):  # A DataFrame has no file, but the run's own list can repeat it.
            settings = settings.model_copy(update={"data": str(folder.splits_file.absolute())})
        return OpenRun(folder, settings, photos)


def _resolve(base: Settings | str | Path | None, values: dict[str, Any], is_table: bool) -> Settings:
    """With the preset auto for a user's own data, unless they have named a preset, a model or a recipe."""

    def resolved(values: dict[str, Any]) -> Settings:
        return with_changes(base, values) if isinstance(base, Settings) else resolve_settings(values, base)

    settings = resolved(values)
    named = base.model_fields_set | values.keys() if isinstance(base, Settings) else settings.model_fields_set
    wants_auto = is_table or settings.data not in BUILT_IN or settings.minutes or settings.max_mb
    continues_other = settings.from_run and not RunFolder(settings.from_run).metrics.minutes
    if wants_auto and not continues_other and not named & {"preset", *RECIPE}:
        settings = resolved({**values, "preset": "auto"})
    if settings.preset != "auto" and (settings.minutes or settings.max_mb):
        flag = "--minutes" if settings.minutes else "--max-mb"
        raise UsageError(f"{flag} is for the preset auto. Leave out the preset, the model and the recipe.")
    if settings.unlabelled and not settings.max_mb:
        raise UsageError("--unlabelled is for the student that --max-mb trains. Give a size, such as --max-mb 10.")
    chosen = RECIPE - (MODEL_SHAPE if settings.from_run else set())
    if settings.preset == "auto" and (own := sorted(Settings(preset="auto").differences(settings).keys() & chosen)):
        raise UsageError(f"The preset auto chooses {own[0]} itself. Leave that out, or take --preset quick or full.")
    return settings


def _run_name(data: str, settings: Settings) -> str:
    model = "" if settings.preset == "auto" else f"-{settings.backbone}"
    share = f"-{100 * settings.fraction:g}pct" if settings.fraction < 1 else ""
    name = re.sub(r"[^\w.-]+", "_", f"{data}{model}-{settings.preset}{share}")
    if settings.from_run:
        earlier = settings.from_run.resolve().name
        return f"{earlier if earlier.startswith(f'{name}-continued') else name}-continued"
    return name
