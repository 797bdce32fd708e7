"""Tells what kind of data the user named, and reads it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..photos.finding import LINK, PHOTO
from ..settings.fields import DataSettings
from ..support.errors import FlowersError, UsageError, did_you_mean
from . import flowers102
from .answers import can_be_listed
from .archives import ARCHIVE_SUFFIXES, unpack
from .demo import demo_photos
from .photo_set import PhotoSet
from .readers.choosing import read_folder, read_sheets
from .readers.flags import LABEL_FLAGS, refuse_flags
from .readers.listing import list_folder
from .readers.sheets import TABLE_SUFFIXES, frame_sheet, load_sheets

if TYPE_CHECKING:
    import pandas as pd

type DataSource = str | os.PathLike[str] | pd.DataFrame
BUILT_IN = ("flowers102", "demo")


def find_photos(data: DataSource, settings: DataSettings) -> PhotoSet:
    """The photos of a built-in set, a folder, an archive, a table or a DataFrame, with their labels and given splits.

    No photo is decoded. `describe` tells how the result was read. Data that can be read in two ways raises a
    FlowersError that names the flag which settles it.
    """
    if not isinstance(data, str | os.PathLike):
        if not hasattr(data, "columns"):
            raise UsageError(f"Data is a folder, an archive, a table or a DataFrame, not a {type(data).__name__}.")
        return read_sheets("table", [frame_sheet(data)], settings)
    if data in BUILT_IN:
        refuse_flags(settings, LABEL_FLAGS, f"{data} has its own labels")
        if data == "flowers102":
            return flowers102.find_flowers102(settings.data_dir)
        return replace(demo_photos(), reading=["Labels and splits: those of the drawn demo set."])
    path = Path(os.path.abspath(Path(data).expanduser()))
    if not path.exists():
        hint = did_you_mean(path.name, [*BUILT_IN, *(other.name for other in path.parent.glob("*"))])
        raise UsageError(f'There is no folder or file "{data}".{hint}')
    if path.is_dir():
        return _read_folder(path, settings)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return read_sheets(path.stem, load_sheets(path, path.name), settings)
    if path.name.lower().endswith(ARCHIVE_SUFFIXES):
        return _read_archive(path, settings)
    kinds = ", ".join(ARCHIVE_SUFFIXES + TABLE_SUFFIXES)
    raise UsageError(f'"{data}" is not a data set. Give a folder, or a file of one of these kinds: {kinds}.')


def photos_to_label(data: str | os.PathLike[str], settings: DataSettings) -> list[Path]:
    """Every photo of a folder, whatever its layout; or those of a table or a built-in set, with labels or without."""
    path = Path(os.path.abspath(Path(data).expanduser()))
    if path.is_file() and path.name.lower().endswith(ARCHIVE_SUFFIXES):
        raise UsageError(f'Labels need photos that stay where they are. Unpack "{data}", and give the folder.')
    if path.is_dir() and data not in BUILT_IN:
        paths = list_folder(path.name, path).of_kind(PHOTO)
    else:
        found = find_photos(data, settings)
        paths = [*(photo.path for photo in found.photos), *found.unlabelled]
    if not paths:
        raise FlowersError(f'"{data}" holds no photos. Give a folder with photos, such as JPEG or PNG files.')
    if odd := next((path for path in paths if not can_be_listed(path)), None):
        raise FlowersError(
            f"A table cannot hold the path {str(odd)!r}, which has a backslash, a line break or bytes that are not "
            "UTF-8. Rename it."
        )
    return [path.absolute() for path in paths]


def _read_folder(folder: Path, settings: DataSettings) -> PhotoSet:
    if flowers102.is_layout(folder) or flowers102.is_layout(folder / flowers102.FOLDER):
        refuse_flags(settings, LABEL_FLAGS, f'"{folder.name}" is Flowers102, which has its own labels')
        return flowers102.find_flowers102(folder)
    return read_folder(list_folder(folder.name, folder), settings)


def _read_archive(archive: Path, settings: DataSettings) -> PhotoSet:
    root, links = unpack(archive)
    listing = list_folder(archive.stem.removesuffix(".tar"), root)
    listing.skipped[LINK] += links
    return read_folder(listing, settings)
