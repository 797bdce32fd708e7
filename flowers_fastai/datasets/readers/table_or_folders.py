"""Decides for data that has both class folders and a table that names its photos."""

from contextlib import suppress
from dataclasses import replace

from ...settings.fields import DataSettings
from ...support.errors import FlowersError
from .detection import refuse_detection_set
from .flags import TABLE_FLAGS, given_flags
from .folders import PARENT_PATTERN, read_class_folders
from .listing import Listing
from .names import is_named_for_labels, quoted, split_named
from .reading import Reading, spelling_key
from .table import Table
from .tables import BoxesError


def choose_reading(by_table: Reading, listing: Listing, settings: DataSettings) -> Reading:
    """The table's reading, unless it adds nothing to the class folders or only completes them."""
    if not by_table.is_declared and "-1" in by_table.labels():  # Pascal VOC lists which photos lack an object.
        refuse_detection_set(listing)
    by_folders = _class_folders(listing)
    if by_folders is None:
        return by_table
    in_folders = {photo.path: photo for photo in by_folders.photos}
    pairs = [(photo, in_folders[photo.path]) for photo in by_table.photos if photo.path in in_folders]
    shares_labels = bool(by_table.labels() & by_folders.labels())
    if not pairs and shares_labels:
        return _both(by_folders, by_table, listing)
    if given_flags(settings, TABLE_FLAGS):
        return by_table

    names = {(spelling_key(ours), spelling_key(theirs)) for ours, theirs in {(a.label, b.label) for a, b in pairs}}
    is_one_to_one = 0 < len(names) == len(dict(names)) == len(set(dict(names).values()))
    # A table may give each folder's class by its number.
    agrees = is_one_to_one and all(ours == theirs or ours.isdecimal() for ours, theirs in names)
    adds_more = any(ours.group or ours.split not in (None, theirs.split) for ours, theirs in pairs)
    is_minor = 2 * len(by_table.photos) < len(by_folders.photos)
    tables = quoted(map(listing.relative, by_table.tables))
    if agrees and not adds_more and not by_table.blank and len(pairs) == len(by_table.photos):
        by_folders.sentences.append(f"{tables} says the same as the folders, and is not needed.")
        return by_folders
    is_only_held_out = not pairs and all(split_named(file.stem) in ("valid", "test") for file in by_table.tables)
    if is_only_held_out or (is_minor and not by_table.is_declared and not agrees):
        by_folders.sentences.append(f"{tables} names few of the photos and other classes, and is not used.")
        return by_folders

    is_meant = by_table.is_declared or is_one_to_one or all(is_named_for_labels(file.stem) for file in by_table.tables)
    is_correction = is_minor and shares_labels and not agrees
    if is_meant and not is_correction:
        return by_table
    raise FlowersError(
        f'The labels of "{listing.name}" could come from {tables} ({quoted(sorted(by_table.labels()), 3)}) or from '
        f"its folders ({quoted(sorted(by_folders.labels()), 3)}). For the table, name its column with "
        f"--label-column. For the folders, give {PARENT_PATTERN}."
    )


def folders_despite(error: FlowersError, tables: list[Table], listing: Listing, settings: DataSettings) -> Reading:
    """The reading by class folders, if the table that raised `error` has boxes or names few of the photos."""
    by_folders = _class_folders(listing)
    if by_folders is None:
        if not settings.label_column:
            refuse_detection_set(listing)
        raise error
    is_minor = 2 * sum(len(table.rows) for table in tables) < len(by_folders.photos)
    if given_flags(settings, TABLE_FLAGS):
        raise error
    if not is_minor and not isinstance(error, BoxesError):
        raise FlowersError(f"{error} To take the labels from the folders instead, give {PARENT_PATTERN}.")
    by_folders.sentences.append(f"Not used: {error}")
    return by_folders


def _class_folders(listing: Listing) -> Reading | None:
    """The reading by folders, if it is a rival to a table's."""
    with suppress(FlowersError):
        reading = read_class_folders(listing)
        if len(reading.labels()) > 1:
            return reading
    return None


def _both(by_folders: Reading, by_table: Reading, listing: Listing) -> Reading:
    """One split is sorted into class folders, and a table labels another."""
    photos = list(by_folders.photos)
    for photo in by_table.photos:
        folders = listing.parts(photo.path)[:-1]
        photos.append(replace(photo, split=photo.split or next(filter(None, map(split_named, folders)), None)))
    return replace(by_table, photos=photos, sentences=by_folders.sentences + by_table.sentences)
