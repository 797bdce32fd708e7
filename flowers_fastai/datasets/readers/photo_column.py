"""Finds a sheet's column of photos, by its values, and from there its header."""

import re

from ...settings.fields import DataSettings
from ...support.errors import FlowersError
from ...support.spreadsheet import from_cell
from .names import LABEL_NAMES, PATH_NAMES, column_key, quoted
from .photo_index import URL, PhotoIndex, at_path, why_not_found
from .sheets import PHOTO_SUFFIX, Row, Sheet
from .table import Table

_SAMPLE_ROWS = 60
_HAS_SUFFIX = re.compile(f"{PHOTO_SUFFIX}$")


def find_table(sheet: Sheet, index: PhotoIndex, settings: DataSettings) -> Table | None:
    """The sheet as a table of photos, or None when no column names any."""
    step = max(1, len(sheet.rows) // _SAMPLE_ROWS)
    sample = [cells for _, cells in sheet.rows[:_SAMPLE_ROWS] + sheet.rows[_SAMPLE_ROWS::step]]
    columns = [
        {from_cell(cells[column]) for cells in sample if column < len(cells)} - {""}
        for column in range(max(map(len, sample), default=0))
    ]
    hits = [{cell for cell in cells if at_path(cell, sheet.folder)} for cells in columns]
    if not any(hits) or settings.path_column:
        hits = [{cell for cell in cells if index.find(cell, sheet.folder)} for cells in columns]
    # Small numbers find photos such as "1.jpg" by chance, so ids count only when a good share of the rows find one.
    fits = {
        column: (any(map(_HAS_SUFFIX.search, found)), len(found))
        for column, found in enumerate(hits)
        if 5 * len(found) >= len(sample) or any(not cell.isdecimal() for cell in found)
    }
    if not fits:
        return None
    best = max(fits, key=lambda column: fits[column])
    table = _with_header(sheet, best, hits[best])
    if settings.path_column:
        column = table.require(settings.path_column, "--path-column")
    else:
        column = _photo_column(table, fits, index)
    return Table(sheet, table.header, table.has_header, table.rows, column)


def mentions_photos(sheet: Sheet) -> bool:
    """Whether a sheet's first rows hold URLs or the names of photos, be those there or not."""
    return any(URL.match(cell) or _HAS_SUFFIX.search(cell) for _, cells in sheet.rows[:5] for cell in cells)


def why_no_photos(sheet: Sheet) -> FlowersError:
    """The error for a sheet in which `find_table` found nothing."""
    if not sheet.rows or (len(sheet.rows) == 1 and _is_path_header(sheet.rows[0][1])):
        return FlowersError(f"{sheet.origin} has no rows of photos. Give each photo a row, with its path and label.")
    for number, cells in sheet.rows[:_SAMPLE_ROWS]:
        names = [cell for cell in cells if _HAS_SUFFIX.search(cell) and "\n" not in cell] or list(
            filter(URL.match, cells)
        )
        if names:
            return FlowersError(f"{sheet.origin}, row {number}: {why_not_found(names[0], sheet.folder, [])}")
    return FlowersError(
        f'No column of {sheet.origin} names photos in or below "{sheet.folder}". Write their paths relative to that '
        "folder, or give a folder that holds both the table and the photos."
    )


def _is_path_header(cells: list[str]) -> bool:
    return any(column_key(cell) in PATH_NAMES for cell in cells)


def _photo_column(table: Table, fits: dict[int, tuple[bool, int]], index: PhotoIndex) -> int:
    for name in PATH_NAMES:
        if (column := table.column(name)) is not None and column in fits:
            return column
    # Row numbers, which pandas writes without a name, and numbered classes find photos by chance.
    tied = [column for column in fits if fits[column] == fits[table.photo_column]]
    tied = [column for column in tied if column_key(table.header[column]) not in ("", *LABEL_NAMES)] or tied
    found = {tuple(index.find(table.rows[-1][1][column], table.sheet.folder)) for column in tied}
    if len(found) > 1:
        raise FlowersError(
            f"In {table.sheet.origin}, the columns {quoted(table.header[column] for column in tied)} all name photos. "
            "Choose one with --path-column."
        )
    return tied[0]


def _with_header(sheet: Sheet, column: int, hits: set[str]) -> Table:
    header, rows = sheet.header, sheet.rows
    if header is None:
        header, rows = _split_off_header(rows, column, hits)
    names = header or [str(number + 1) for number in range(max(len(cells) for _, cells in rows))]
    body = []
    for number, cells in rows:
        if any(cells[len(names) :]):
            raise FlowersError(
                f"{sheet.origin} cannot be read as a table: row {number} has more cells than the header. Put quotes "
                "around a cell that holds the separator."
            )
        is_comment = cells[0].startswith("# ") and not any(cells[1:])
        if cells != header and not is_comment:
            body.append((number, [from_cell(cell) for cell in (cells + [""] * len(names))[: len(names)]]))
    return Table(sheet, [from_cell(name) for name in names], header is not None, body, column)


def _split_off_header(rows: list[Row], column: int, hits: set[str]) -> tuple[list[str] | None, list[Row]]:
    """The header, if there is one, and the rows of photos. Titles above them are dropped."""
    start = next(i for i, (_, cells) in enumerate(rows) if column < len(cells) and from_cell(cells[column]) in hits)
    while start and _is_data(rows[start - 1][1], column, rows[start : start + _SAMPLE_ROWS]):
        start -= 1  # Its photo is missing, which is reported later.
    least = min(2, len(rows[start][1]))
    above = [i for i, (_, cells) in enumerate(rows[:start]) if column < len(cells) and sum(map(bool, cells)) >= least]
    known = [i for i in above if {"id", *PATH_NAMES, *LABEL_NAMES}.intersection(map(column_key, rows[i][1]))]
    if not above:
        return None, rows[start:]
    position = (known or above)[-1]
    return rows[position][1], [rows[i] for i in above if i > position] + rows[start:]


def _is_data(cells: list[str], column: int, below: list[Row]) -> bool:
    """Whether a row is like those below it, and so is neither header nor title."""
    if column >= len(cells) or sum(map(bool, cells)) < min(2, len(below[0][1])) - (not cells[column]):
        return False
    if column_key(cells[column]) in PATH_NAMES:
        return False
    are_ids = not _HAS_SUFFIX.search(below[0][1][column])
    if _HAS_SUFFIX.search(cells[column]) or (are_ids and re.fullmatch(r"\S*\d\S*", cells[column])):
        return True
    seen = {(i, cell) for _, others in below if others != cells for i, cell in enumerate(others)}
    rest = [(i, cell) for i, cell in enumerate(cells) if cell and i != column]
    return bool(rest) and seen.issuperset(rest)
