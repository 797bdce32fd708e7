"""Tries the readers on the data, and takes the reading that fits."""

import os
import re
from pathlib import Path

from ...photos.finding import OURS, PHOTO, photos_under
from ...settings.fields import DataSettings
from ...support.errors import FlowersError
from ..archives import ARCHIVE_SUFFIXES
from ..photo_set import PhotoSet
from .detection import mention_masks, refuse_detection_set
from .file_names import read_file_names, suggest_pattern
from .flags import COLUMN_FLAGS, TABLE_FLAGS, given_flags, refuse_flags
from .folders import PARENT_PATTERN, read_class_folders
from .listing import TABLES, Listing, list_folder
from .names import is_generic, is_named_for_labels, quoted, split_named
from .photo_column import find_table, mentions_photos, why_no_photos
from .photo_index import PhotoIndex
from .reading import Reading, split_by_folders, to_photo_set
from .sheets import PHOTO_SUFFIX, Sheet, load_sheets
from .split_lists import split_by_lists
from .table import Table
from .table_kinds import is_our_output, without_submissions
from .table_or_folders import choose_reading, folders_despite
from .tables import read_tables


class NoLabelsError(FlowersError):
    """A folder holds photos, and nothing that labels them."""

    def __init__(self, message: str, listing: Listing) -> None:
        super().__init__(message)
        self.listing = listing


def read_sheets(name: str, sheets: list[Sheet], settings: DataSettings) -> PhotoSet:
    """Reads a table that the user named. The other photos in the folder of its photos are unlabelled."""
    origin, folder = sheets[0].origin, sheets[0].folder
    refuse_flags(settings, ["label_pattern"], f"the labels come from {origin}, and the pattern is for a folder")
    index = PhotoIndex(lambda: photos_under(folder))
    tables = [table for sheet in sheets if (table := find_table(sheet, index, settings))]
    if not tables:
        raise why_no_photos(max(sheets, key=lambda sheet: len(sheet.rows)))
    if any(map(is_our_output, tables)) and not settings.label_column:
        raise FlowersError(
            f"{origin} was written by flowers predict or flowers embed, and holds a model's output, not labels. If you "
            "have checked a column of it, name that with --label-column."
        )
    reading = read_tables(tables, index, settings)
    if reading is None or not reading.photos:
        raise FlowersError(
            f"{origin} lists photos, but no labels. Its columns are {quoted(tables[0].header, 20)}. Fill in a column "
            '"label", or name one with --label-column.'
        )
    common = Path(
        os.path.commonpath([photo.path.parent for photo in reading.photos] + [p.parent for p in reading.blank])
    )
    # Photos from all over the disk have no folder of their own to look through.
    is_scattered = Path.home().is_relative_to(common) or (len(common.parts) < 3 and not common.is_relative_to(folder))
    listing = Listing(name, common, {}) if is_scattered else list_folder(name, common)
    return to_photo_set(split_by_folders(reading, folder), listing)


def read_folder(listing: Listing, settings: DataSettings) -> PhotoSet:
    """Reads a folder by --label-pattern, or by the tables in it, or by its class folders."""
    if settings.label_pattern is not None and listing.of_kind(PHOTO):
        refuse_flags(settings, COLUMN_FLAGS, "--label-pattern takes the labels from file names, not from a table")
        return to_photo_set(read_file_names(listing, settings.label_pattern, settings), listing)
    index = PhotoIndex(lambda: listing.of_kind(PHOTO))
    tables, faults = _tables_in(listing, index, settings)
    if not listing.of_kind(PHOTO):
        raise faults[0] if faults else FlowersError(f'"{listing.name}" holds no photos.{_what_it_holds(listing)}')
    try:
        by_table = read_tables(tables, index, settings)
    except FlowersError as error:
        return to_photo_set(folders_despite(error, tables, listing, settings), listing)
    if by_table and by_table.photos:
        reading = choose_reading(split_by_folders(by_table, listing.root), listing, settings)
    else:
        reading = read_class_folders(listing)
        if len(reading.labels()) < 2 or any(map(is_generic, reading.labels())):
            refuse_detection_set(listing)
        if faults and (not reading.photos or given_flags(settings, TABLE_FLAGS)):
            raise faults[0]
        refuse_flags(settings, TABLE_FLAGS, f'it is for a table of labels, and "{listing.name}" holds none')
        _check_has_labels(reading, listing)
        reading = split_by_lists(reading, tables, index)
    reading.sentences += [f"Not used: {fault}" for fault in faults[:3]]
    return to_photo_set(reading, listing)


def _tables_in(listing: Listing, index: PhotoIndex, settings: DataSettings) -> tuple[list[Table], list[FlowersError]]:
    """The tables whose rows name photos, and why others that might have done so cannot be used."""
    tables, faults = [], []
    for file in listing.of_kind(TABLES):
        is_spreadsheet = file.suffix.lower() not in (".txt", ".json")
        try:
            for sheet in load_sheets(file, listing.relative(file)):
                table = find_table(sheet, index, settings)
                if table and is_our_output(table):
                    listing.kinds[file] = OURS
                elif table:
                    tables.append(table)
                elif is_spreadsheet and mentions_photos(sheet):
                    faults.append(why_no_photos(sheet))
        except OSError as error:
            faults.append(FlowersError(f"{listing.relative(file)} cannot be opened: {error.strerror}."))
        except FlowersError as error:
            # Going on without the labels, or without those of one split, would train on the wrong thing.
            if is_spreadsheet and _may_hold_labels(file) and not settings.path_column:
                raise
            if is_spreadsheet or split_named(file.stem):
                faults.append(error)
    return without_submissions(tables), faults


def _may_hold_labels(file: Path) -> bool:
    """Judges a table that cannot be read, by its name or by a photo's suffix among its first bytes."""
    with file.open("rb") as opened:
        start = opened.read(4096).replace(b"\0", b"")
    return is_named_for_labels(file.stem) or bool(re.search(PHOTO_SUFFIX.encode(), start))


def _check_has_labels(reading: Reading, listing: Listing) -> None:
    if len(reading.labels()) > 1:
        return
    suggestion = suggest_pattern(listing)
    if suggestion or not reading.photos:
        advice = suggestion or (
            " Label a few with `flowers label`, and train on the table that it writes. Or put them in a folder per "
            "class, give a table, or use --label-pattern for file names."
        )
        if suggestion:
            advice += " If they do not, label the photos with `flowers label`."
        folders = sorted({path.parent.name for path in listing.of_kind(PHOTO) if path.parent != listing.root})
        if len(folders) > 1 and not suggestion:
            advice += f" If {quoted(folders)} are the classes, give {PARENT_PATTERN}."
        raise NoLabelsError(f'The photos in "{listing.name}" have no labels.{mention_masks(listing)}{advice}', listing)


def _what_it_holds(listing: Listing) -> str:
    kinds = ", ".join(f"{kind} ({count:,})" for kind, count in listing.passed_over().items())
    others = f" Passed over: {kinds}." if kinds else ""
    if packed := [
        path.name for path in listing.kinds if path.name.lower().endswith((*ARCHIVE_SUFFIXES, ".7z", ".rar"))
    ]:
        return f"{others} Unpack {quoted(packed)} first, and give the folder."
    return f"{others} Put photos, such as JPEG or PNG files, in a folder per class."
