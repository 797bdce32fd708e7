"""Refuses flags that cannot apply to the data, so that none is ignored."""

from collections.abc import Iterable

from ...settings.fields import DataSettings
from ...support.errors import UsageError

COLUMN_FLAGS = ("path_column", "label_column", "group_column")
TABLE_FLAGS = (*COLUMN_FLAGS, "multi_label")
LABEL_FLAGS = (*TABLE_FLAGS, "label_pattern")


def given_flags(settings: DataSettings, names: Iterable[str]) -> list[str]:
    """Those of the named settings that are set, as they are typed: "--label-column"."""
    flags = []
    for name in names:
        value = getattr(settings, name)
        if value is not None:
            prefix = "--no-" if value is False else "--"
            flags.append(prefix + name.replace("_", "-"))
    return flags


def refuse_flags(settings: DataSettings, names: Iterable[str], reason: str) -> None:
    """Raises a UsageError with the reason if one of the named settings is set."""
    if flags := given_flags(settings, names):
        raise UsageError(f"{flags[0]} cannot apply: {reason}. Leave the flag out.")
