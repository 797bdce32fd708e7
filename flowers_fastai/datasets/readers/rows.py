"""Turns the rows of tables that belong together into labelled photos."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ...settings.fields import DataSettings
from ...support.errors import FlowersError
from ..photo_set import Photo
from .cells import CellLabels, read_answers, read_cells, read_ticks
from .columns import LabelColumns, group_column, likely_group, read_splits, split_column
from .names import quoted
from .photo_index import PhotoIndex
from .reading import Reading, spelling_key
from .table import Table
from .table_kinds import NOTE_COLUMN, was_asked_for

_REPEATS_BY_MISTAKE = 0.05
"""Up to this share of photos on rows with different labels are slips, which the audit reports."""


def read_rows(tables: list[Table], columns: LabelColumns, index: PhotoIndex, settings: DataSettings) -> Reading:
    """Labels the photos of tables that all have `columns`. A photo that two of them name is taken once."""
    origin = tables[0].sheet.origin if len(tables) == 1 else quoted(table.sheet.origin for table in tables)
    photos, cells, sentences = _collect(tables, columns, index, settings)
    is_exact = tables[0].header == ["path", "sha256", "label", "split"] and not settings.multi_label
    has_repeats = len({photo.path for photo in photos}) < len(photos)
    if is_exact:
        found = CellLabels([(row[0],) for row in cells], False, [])
    elif NOTE_COLUMN in tables[0].header and columns.names in (["label"], ["labels"]) and settings.multi_label is None:
        found = read_answers([row[0] for row in cells], multi_label=columns.names == ["labels"])
    elif len(columns.names) > 1:
        named = [(photo.path.name, row) for photo, row in zip(photos, cells, strict=True)]
        found = read_ticks(named, columns.names, settings.multi_label, origin)
    else:
        found = read_cells([row[0] for row in cells], settings.multi_label, origin, at_spaces=not has_repeats)
    rows = list(zip(photos, found.labels, strict=True))
    labelled = [replace(photo, labels=labels) for photo, labels in rows if labels is not None]
    if has_repeats and found.multi_label:
        labelled = _join_rows(labelled)
    elif has_repeats and settings.multi_label is None and not is_exact:
        _check_repeats(labelled, origin)

    first = tables[0]
    source = "the columns" if len(columns.names) > 1 else "the column"
    photo_column = first.header[first.photo_column]
    opening = [f'Labels: {source} {quoted(columns.names)} of {origin}, for the photos in the column "{photo_column}".']
    if columns.others:
        opening.append(f"Not used: {quoted(columns.others)}. --label-column takes another column.")
    if (column := group_column(first, settings)) is not None:
        sentences.append(f'Groups: photos that agree in the column "{first.header[column]}" stay in one split.')
    elif name := likely_group(first, columns.names):
        sentences.append(f'Several photos share a "{name}". To keep them in one split, give --group-column "{name}".')
    return Reading(
        labelled,
        opening + found.sentences + sentences,
        found.multi_label,
        tables=[table.sheet.file for table in tables if table.sheet.file],
        blank=[photo.path for photo, labels in rows if labels is None],
        is_declared=columns.is_declared,
        is_exact=is_exact,
        was_asked_for=was_asked_for(first),
    )


def _collect(
    tables: list[Table], columns: LabelColumns, index: PhotoIndex, settings: DataSettings
) -> tuple[list[Photo], list[list[str]], list[str]]:
    """Each row's photo without labels, its label cells, and sentences on the splits."""
    photos: list[Photo] = []
    cells: list[list[str]] = []
    sentences, named_splits = [], []
    earlier: dict[Path, tuple[int, Table]] = {}
    names_give_splits = len({table.split for table in tables}) > 1
    for table in tables:
        label_columns = [table.require(name, "--label-column") for name in columns.names]
        groups = group_column(table, settings)
        splits = [table.split if names_give_splits else None] * len(table.rows)
        if (column := split_column(table, settings)) is not None:
            splits = read_splits(table, column)
            sentences.append(f'Splits: from the column "{table.header[column]}".')
        elif any(splits):
            named_splits.append(table.sheet.origin)
        for (number, row), path, split in zip(table.rows, table.photos(index), splits, strict=True):
            labels = [row[column] for column in label_columns]
            position, other = earlier.setdefault(path, (len(photos), table))
            if other is not table and list(map(spelling_key, labels)) != list(map(spelling_key, cells[position])):
                raise FlowersError(
                    f'{table.sheet.origin}, row {number} labels "{path.name}" otherwise than {other.sheet.origin} '
                    "does. Correct one, or give the right table alone."
                )
            # A photo that is listed in two splits stays in both, so that the leak is reported.
            if other is table or (split and photos[position].split not in (None, split)):
                photos.append(Photo(path, (), split, None if groups is None else row[groups] or None))
                cells.append(labels)
            elif split:
                photos[position] = replace(photos[position], split=split)
    if named_splits:
        sentences.append(f"Splits: from the names of {quoted(named_splits)}.")
    return photos, cells, list(dict.fromkeys(sentences))


def _join_rows(photos: list[Photo]) -> list[Photo]:
    joined: dict[tuple[Path, str | None], Photo] = {}
    for photo in photos:
        first = joined.setdefault((photo.path, photo.split), photo)
        joined[photo.path, photo.split] = replace(first, labels=tuple(dict.fromkeys(first.labels + photo.labels)))
    return list(joined.values())


def _check_repeats(photos: list[Photo], origin: str) -> None:
    labels = defaultdict(set)
    for photo in photos:
        labels[photo.path].add(spelling_key(photo.label))
    repeated = [path for path, found in labels.items() if len(found) > 1]
    if len(repeated) > max(1, _REPEATS_BY_MISTAKE * len(labels)):
        raise FlowersError(
            f'{origin}: {len(repeated):,} photos, such as "{repeated[0].name}", have several rows with different '
            "labels. Give --multi-label if all of them apply, or --no-multi-label if the rows disagree by mistake."
        )
