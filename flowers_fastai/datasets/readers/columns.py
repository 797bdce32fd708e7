"""Decides which columns of a table hold the labels, the split and the group."""

import re
from collections import Counter
from dataclasses import dataclass

from ...settings.fields import DataSettings
from ...support.errors import FlowersError
from ..photo_set import Split
from .cells import NO_TICKS, TICKS
from .names import LABEL_NAMES, column_key, quoted, split_named, words
from .photo_index import URL
from .table import Table

_LABEL_WORDS = {*LABEL_NAMES, "classes", "categories", "breed", "diagnosis", "choice", "tag", "tags"}
_GROUP_WORDS = {"patient", "subject", "lesion", "person", "study", "session", "video", "clip", "site", "specimen"}
_ASIDE_WORDS = {
    "width", "height", "size", "bytes", "date", "time", "timestamp", "created", "updated", "note", "notes", "comment",
    "comments", "caption", "description", "author", "photographer", "annotator", "license", "licence", "source", "url",
    "usage", "fold", "kfold", "confidence", "index", "camera",
}  # fmt: skip
_NOT_CLASSES = {"fold", "kfold", "annotator", "confidence", "index"}
_FLAG_SPLITS: dict[str, tuple[Split, Split]] = {
    "isvalid": ("valid", "train"),
    "isval": ("valid", "train"),
    "istest": ("test", "train"),
    "istrain": ("train", "test"),
}


@dataclass(frozen=True)
class LabelColumns:
    """One column of labels, or a column of ticks for each class."""

    names: list[str]
    is_declared: bool
    """The flag or the header says that these are labels."""
    others: list[str]
    """Further columns that could be labels."""


def find_label_columns(table: Table, settings: DataSettings) -> LabelColumns | None:
    """The columns with the labels, or None for a mere list. Two likely choices are refused."""
    if given := settings.label_column:
        several = [name.strip() for name in given.split(",")] if table.column(given) is None else [given]
        columns = [table.require(name, "--label-column") for name in several]
        if table.photo_column in columns:
            raise FlowersError(f'--label-column "{given}" is the column of photos in {table.sheet.origin}.')
        return LabelColumns([table.header[column] for column in columns], True, [])
    return _by_names_and_values(table, settings)


def _by_names_and_values(table: Table, settings: DataSettings) -> LabelColumns | None:
    taken = {table.photo_column, split_column(table, settings), group_column(table, settings)}
    values = {i: set(table.values(i)) - {""} for i, name in enumerate(table.header) if name and i not in taken}
    possible = [i for i, cells in values.items() if _could_be_labels(table, i, cells, len(values) == 1)]
    # Three ranks: a column called "label", one whose name has such a word ("label_id"), and any that is possible.
    named = [i for name in LABEL_NAMES if (i := table.column(name)) is not None and i in values]
    worded = [i for i in possible if _LABEL_WORDS.intersection(words(table.header[i]))]

    ticks = _tick_columns(table, list(values))
    if ticks and set(named + worded) <= set(ticks):
        rivals = [i for i in possible if i not in ticks]
        if _is_one_hot(table, ticks) or (not named and (settings.multi_label or not rivals)):
            return LabelColumns(_names(table, ticks), True, _names(table, rivals))

    likely = [i for i in named if values[i]] or named[:1] or worded
    # Where no name decides between a column of numbers and one of words that say the same, the words are better.
    choices = likely if named else sorted(likely or possible, key=lambda i: all(map(str.isdecimal, values[i])))
    if not choices:
        return None
    if not all(_say_the_same(table, choices[0], other) for other in choices[1:]):
        raise _which_column(table, sorted(choices), ticks)
    others = [i for i in possible if not _say_the_same(table, choices[0], i)]
    return LabelColumns(_names(table, choices[:1]), bool(likely), _names(table, others))


def _tick_columns(table: Table, columns: list[int]) -> list[int]:
    """The columns of 0 and 1, if they could be one for each class. A few other cells are slips, reported later."""
    ticks = []
    for column in columns:
        cells = Counter(cell.casefold() for cell in table.values(column) if cell)
        if cells and sum(cells[mark] for mark in TICKS | NO_TICKS) >= 0.8 * cells.total():
            ticks.append(column)
    if len(ticks) > 1 and _is_one_hot(table, ticks):
        return ticks
    ticks = [column for column in ticks if column_key(table.header[column]) not in _NOT_CLASSES]
    return ticks if len(ticks) >= (2 if table.has_header else 3) else []


def split_column(table: Table, settings: DataSettings) -> int | None:
    """The column that is named as one of splits, or whose values are all splits."""
    labels = table.column(settings.label_column) if settings.label_column else None
    for name in ("split", "subset", "set", *_FLAG_SPLITS):
        if (column := table.column(name)) not in (None, labels):
            return column
    for column, name in enumerate(table.header):
        cells = set(table.values(column)) - {""}
        if column not in (table.photo_column, labels) and column_key(name) not in LABEL_NAMES and len(cells) <= 6:
            splits = set(map(split_named, cells))
            if None not in splits and (len(splits) > 1 or cells == {"train"}):
                return column
    return None


def read_splits(table: Table, column: int) -> list[Split | None]:
    """The split of each row; None where the cell is blank."""
    pair = _FLAG_SPLITS.get(column_key(table.header[column]))
    known = {**dict.fromkeys(TICKS, pair[0]), **dict.fromkeys(NO_TICKS, pair[1])} if pair else {}
    splits = []
    for number, cells in table.rows:
        split = known.get(cells[column].casefold()) or split_named(cells[column])
        if cells[column] and not split:
            allowed = "true and false" if pair else "train, valid and test"
            raise FlowersError(
                f'{table.sheet.origin}, row {number}: the split "{cells[column]}" is none of {allowed}. Correct it, '
                f'or rename the column "{table.header[column]}".'
            )
        splits.append(split)
    return splits


def group_column(table: Table, settings: DataSettings) -> int | None:
    """The column of --group-column, or else the one named "group"."""
    if settings.group_column:
        return table.require(settings.group_column, "--group-column")
    return None if column_key(settings.label_column or "") == "group" else table.column("group")


def likely_group(table: Table, labels: list[str]) -> str | None:
    """A column such as "patient_id", in which several photos agree."""
    for column, name in enumerate(table.header):
        is_repeated = 1 < len(set(table.values(column))) < len(table.rows)
        if _is_id(name) and is_repeated and column != table.photo_column and name not in labels:
            return name
    return None


def _names(table: Table, columns: list[int]) -> list[str]:
    return [table.header[column] for column in columns]


def _is_id(name: str) -> bool:
    parts = set(words(name))
    return bool(parts & {"id", *_GROUP_WORDS}) and not parts & _LABEL_WORDS


def _could_be_labels(table: Table, column: int, cells: set[str], is_alone: bool) -> bool:
    name = table.header[column]
    if _is_id(name) or _ASIDE_WORDS.intersection(words(name)) or any(map(URL.match, cells)):
        return False
    if is_alone or _LABEL_WORDS.intersection(words(name)):
        return bool(cells) and (len(cells) < len(table.rows) or len(cells) <= 10)
    filled = sum(map(bool, table.values(column)))
    return 2 <= len(cells) <= max(2 if table.has_header else 10, 0.6 * filled)


def _is_one_hot(table: Table, columns: list[int]) -> bool:
    return all(sum(cells[column].casefold() in TICKS for column in columns) == 1 for _, cells in table.rows)


def _say_the_same(table: Table, first: int, second: int) -> bool:
    ones, others = table.values(first), table.values(second)
    return len(set(ones)) == len(set(others)) == len(set(zip(ones, others, strict=True)))


def _which_column(table: Table, choices: list[int], ticks: list[int]) -> FlowersError:
    shown = []
    for column in choices[:12]:
        cells = list(dict.fromkeys(filter(None, table.values(column))))
        shown.append(f'"{table.header[column]}" ({len(cells):,} values, such as {quoted(cells[:2])})')
    first = table.header[choices[0]]
    example = first if re.fullmatch(r"[\w.-]+", first) else f'"{first}"'
    numbered = "" if table.has_header else " It has no header, so columns are numbered from 1."
    several = f' For a column per class, give --label-column "{",".join(_names(table, ticks))}".' if ticks else ""
    return FlowersError(
        f"{table.sheet.origin} has several columns that could be the label: {'; '.join(shown)}.{numbered} "
        f"Choose one, as in --label-column {example}.{several}"
    )
