"""Tells what kind of data the user named, and reads it."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..photos.finding import is_photo_name, photos_under
from ..settings.fields import DataSettings
from ..support.errors import FlowersError, UsageError, did_you_mean
from . import flowers102
from .archives import ARCHIVE_SUFFIXES, unpack
from .demo import demo_photos
from .folders import read_folders
from .photo_set import PhotoSet
from .tables import TABLE_SUFFIXES, read_frame, read_table

if TYPE_CHECKING:
    import pandas as pd

DataSource: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"
BUILT_IN = ("flowers102", "demo")


def find_photos(data: DataSource, settings: DataSettings) -> PhotoSet:
    if not isinstance(data, str | os.PathLike):
        if not hasattr(data, "columns"):
            raise UsageError(f"Data is a folder, an archive, a table or a DataFrame, not a {type(data).__name__}.")
        return read_frame(data, settings)
    if data == "flowers102":
        return flowers102.find_flowers102(settings.data_dir)
    if data == "demo":
        return demo_photos()
    path = Path(os.path.abspath(Path(data).expanduser()))
    if not path.exists():
        hint = did_you_mean(path.name, [*BUILT_IN, *(other.name for other in path.parent.glob("*"))])
        raise UsageError(f'There is no folder or file "{data}".{hint}')
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        return read_table(path, settings)
    if path.is_file() and path.name.lower().endswith(ARCHIVE_SUFFIXES):
        return _read_archive(path, settings)
    if not path.is_dir():
        kinds = ", ".join(ARCHIVE_SUFFIXES + TABLE_SUFFIXES)
        raise UsageError(f'"{data}" is not a data set. Give a folder, or a file of one of these kinds: {kinds}.')
    if flowers102.is_layout(path) or flowers102.is_layout(path / flowers102.FOLDER):
        return flowers102.find_flowers102(path)
    if settings.group_column:
        raise UsageError(f'group_column needs a table, and "{data}" is a folder.')
    return read_folders(path.name, path, photos_under(path))


def _read_archive(archive: Path, settings: DataSettings) -> PhotoSet:
    name = archive.stem.removesuffix(".tar")
    root, members = unpack(archive)
    photos = [path for path in members if is_photo_name(path.relative_to(root))]
    tables = [path for path in members if path.suffix.lower() in TABLE_SUFFIXES]
    if len(tables) == 1 and (settings.group_column or len({path.parent for path in photos}) == 1):
        return replace(read_table(tables[0], settings), name=name)
    if settings.group_column:
        raise FlowersError(f"group_column needs one table, and {archive} holds {len(tables)}.")
    return read_folders(name, root, photos)
