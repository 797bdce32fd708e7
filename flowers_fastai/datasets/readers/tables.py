"""Picks the tables that hold the labels: one for all photos, or one for each split."""

from contextlib import suppress

from ...settings.fields import DataSettings
from ...support.errors import FlowersError
from .columns import LabelColumns, find_label_columns
from .photo_index import PhotoIndex
from .reading import Reading, spelling_key
from .rows import read_rows
from .table import Table
from .table_kinds import has_boxes

_DECLARED_WEIGHT = 3
"""A table whose header names its labels outranks a longer one of other facts, but not a far longer one."""


class BoxesError(FlowersError):
    """The table is for object detection."""


def read_tables(tables: list[Table], index: PhotoIndex, settings: DataSettings) -> Reading | None:
    """The labels of the table that fits best, and of those that continue it. None when all are mere lists."""
    outcomes = [(table, _label_columns(table, settings)) for table in tables]
    ranked = sorted(outcomes, key=lambda outcome: _fit(outcome[0], outcome[1], settings), reverse=True)
    if not ranked or (columns := ranked[0][1]) is None:
        return None
    lead = ranked[0][0]
    if isinstance(columns, FlowersError):
        raise columns
    members = [table for table in tables if table is lead or _continues(table, lead, columns, index)]
    reading = read_rows(members, columns, index, settings)
    for table, its_columns in ranked:
        if isinstance(its_columns, LabelColumns) and not any(table is member for member in members):
            _compare(reading, lead, table, its_columns, index, settings)
    return reading


def _label_columns(table: Table, settings: DataSettings) -> LabelColumns | FlowersError | None:
    """An error is returned, since it matters only if this turns out to be the table of labels."""
    if has_boxes(table) and not settings.label_column:
        return BoxesError(
            f"{table.sheet.origin} has boxes or outlines, so this is an object detection set. A classifier needs "
            "labels for whole photos. To label each photo by its objects, name their column with --label-column."
        )
    try:
        return find_label_columns(table, settings)
    except FlowersError as error:
        return error


def _fit(table: Table, columns: LabelColumns | FlowersError | None, settings: DataSettings) -> tuple[bool, bool, int]:
    is_found = isinstance(columns, LabelColumns)
    lacks_flagged_column = not is_found and bool(settings.label_column or settings.group_column)
    weight = _DECLARED_WEIGHT if isinstance(columns, LabelColumns) and columns.is_declared else 1
    photos = len(set(table.values(table.photo_column)))
    return columns is not None and not lacks_flagged_column, table.split != "test", weight * photos


def _continues(table: Table, lead: Table, columns: LabelColumns, index: PhotoIndex) -> bool:
    """Whether a table has more rows of the lead's kind, as "test.csv" has beside "train.csv"."""
    if table.header == lead.header:
        return table.has_header or bool(table.split) or not lead.split or _overlap(table, lead, index)
    is_other_split = table.split not in (None, lead.split) and table.has_header and lead.has_header
    return is_other_split and all(table.column(name) is not None for name in columns.names)


def _overlap(table: Table, other: Table, index: PhotoIndex) -> bool:
    with suppress(FlowersError):
        return not set(table.photos(index)).isdisjoint(other.photos(index))
    return False


def _compare(
    reading: Reading, lead: Table, table: Table, columns: LabelColumns, index: PhotoIndex, settings: DataSettings
) -> None:
    """Adds a sentence on a second table of labels, and refuses one that contradicts the first."""
    ours = _labels_by_photo(reading)
    theirs: dict[str, frozenset[str]] = {}
    with suppress(FlowersError):
        theirs = _labels_by_photo(read_rows([table], columns, index, settings))
    shared = ours.keys() & theirs.keys()
    if shared and all(ours[path] == theirs[path] for path in shared):
        reading.sentences.append(f"{table.sheet.origin} says the same, and is not needed.")
    elif 2 * len(shared) > len(ours) and columns.is_declared == reading.is_declared:
        raise FlowersError(
            f"{lead.sheet.origin} and {table.sheet.origin} label the same photos differently. Give the right table "
            "alone, or name its column with --label-column."
        )
    else:
        reading.sentences.append(f"{table.sheet.origin} also names photos, and is not used.")


def _labels_by_photo(reading: Reading) -> dict[str, frozenset[str]]:
    return {str(photo.path): frozenset(map(spelling_key, photo.labels)) for photo in reading.photos}
