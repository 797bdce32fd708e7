"""Tables that name photos and still hold no labels: boxes, a model's answers, sample submissions."""

import re

from .names import column_key
from .table import Table

NOTE_COLUMN = "labelling_note"
"""Marks a table that `flowers label` wrote."""
GIVEN = "from the data"
"""The note on a label that a review took over, and that nobody was asked for."""
_BOX_NAMES = {"xmin", "bbox", "bboxx", "boxes", "bboxes", "x1", "xcenter", "encodedpixels", "predictionstring"}


def has_boxes(table: Table) -> bool:
    """Whether the rows mark objects within photos."""
    keys = set(map(column_key, table.header))
    return bool(keys & _BOX_NAMES) or keys >= {"x", "y", "w", "h"} or keys >= {"x", "y", "width", "height"}


def is_our_output(table: Table) -> bool:
    """Whether `flowers predict` or `flowers embed` wrote the table."""
    if table.header[0] != "path" or len(table.header) < 3:
        return False
    if table.header[1:3] in (["label_1", "probability_1"], ["feature_0", "feature_1"]):
        return True
    probabilities = [cell for cell in table.rows[0][1][2:] if re.fullmatch(r"[01]\.\d{4,}", cell)]
    is_wide = len(probabilities) >= max(2, len(table.header) - 4)
    return table.header[-2:] == ["unknown", "error"] or (table.header[1] in ("label", "labels") and is_wide)


def was_asked_for(table: Table) -> bool:
    """Whether `flowers label` chose most of the table's photos."""
    notes = table.values(table.header.index(NOTE_COLUMN)) if NOTE_COLUMN in table.header else []
    return 2 * sum(GIVEN in note for note in notes) < len(notes)


def without_submissions(tables: list[Table]) -> list[Table]:
    """Leaves out sample submissions, known by their name, or by one answer for all where another table varies."""
    tables = [table for table in tables if not (table.sheet.file and "submission" in table.sheet.file.name.lower())]
    if all(map(_is_constant, tables)):
        return tables
    return [table for table in tables if table.split in ("train", "valid") or not _is_constant(table)]


def _is_constant(table: Table) -> bool:
    answers = {(*cells[: table.photo_column], *cells[table.photo_column + 1 :]) for _, cells in table.rows}
    return len(answers) == 1 and len(table.rows) > 1 and len(table.header) > 1
