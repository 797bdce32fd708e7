"""Makes `Settings` from what a user typed, with a plain message for each mistake."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..support.errors import UsageError, did_you_mean
from .fields import Settings
from .presets import PRESETS


def make_settings(values: Mapping[str, Any], origin: str = "") -> Settings:
    """The defaults, under the preset that `values` names, under `values`."""
    for name in values:
        if name not in Settings.model_fields:
            raise UsageError(f'{origin}There is no setting "{name}".{did_you_mean(name, Settings.model_fields)}')
    given = {name: _plain(name, value) for name, value in values.items()}
    try:
        settings = Settings(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        rule = "" if problem["type"] == "string_pattern_mismatch" else f"{problem['msg']}. "
        help = Settings.model_fields[name].description
        raise UsageError(f'{origin}{name} cannot be "{problem["input"]}". {rule}({help})') from None
    if settings.search_lr_min and settings.search_lr_max and settings.search_lr_min > settings.search_lr_max:
        raise UsageError(f"{origin}search_lr_min is above search_lr_max.")
    return settings


def _plain(name: str, value: Any) -> Any:
    annotation = Settings.model_fields[name].annotation
    if isinstance(value, str) and annotation in (int | None, float | None) and value.lower() in ("auto", "none"):
        return None
    if value is not None and annotation in (Path, Path | None) and isinstance(value, str | Path):
        return Path(value).expanduser()
    return str(value) if isinstance(value, Path) else value


def with_changes(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Another preset among the changes replaces only the values that came from the old one."""
    preset = make_settings({"preset": settings.preset})
    given = settings.model_fields_set - PRESETS[settings.preset].keys()
    own = {name: value for name, value in settings if name in given or value != getattr(preset, name)}
    return make_settings({"preset": settings.preset, **own, **changes})
