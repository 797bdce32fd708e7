"""Reads the labels in cells: one each, or several as a list, as ticks or joined by a separator."""

import ast
import json
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from ...support.errors import FlowersError
from ..photo_set import clean_label
from .names import means_unlabelled
from .reading import spelling_key

TICKS = frozenset({"1", "1.0", "1.00", "1,0", "true", "yes", "y", "x", "✓", "✔"})
NO_TICKS = frozenset({"0", "0.0", "0.00", "0,0", "-1", "false", "no", "n"})
_SPREADSHEET_ERRORS = frozenset({"#N/A", "#NV", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!", "#NUM!"})
Labels = tuple[str, ...] | None
"""None for a photo that nobody has labelled; empty for one to which no label applies."""


class CellLabels(NamedTuple):
    """The labels of each row, and what to tell the user about them."""

    labels: list[Labels]
    multi_label: bool
    sentences: list[str]


def read_cells(cells: list[str], multi_label: bool | None, origin: str, *, at_spaces: bool = True) -> CellLabels:
    """The labels in a column. With `multi_label` None, the cells show whether a photo has several."""
    texts = {cell: clean_label(cell) for cell in dict.fromkeys(cells)}
    texts = {cell: text for cell, text in texts.items() if spelling_key(text) and text not in _SPREADSHEET_ERRORS}
    lists = {cell: found for cell in texts if (found := _as_list(cell)) is not None}
    sentences, parts = [], {cell: [text] for cell, text in texts.items()}
    if lists:
        # Label Studio wraps even a single choice, so only a bare list says that there may be several.
        has_several = any(len(found) != 1 or cell.startswith("[") for cell, found in lists.items())
        if multi_label is False:
            lists = {cell: ["; ".join(found)] for cell, found in lists.items()}
        elif has_several:
            multi_label = True
            sentences.append("Several labels a photo: the cells hold lists.")
        parts.update(lists)
    elif multi_label is not False:
        if separators := _separators(list(texts.values()), multi_label, origin, at_spaces):
            multi_label = True
            parts = {cell: re.split(f"[{separators}]", text) for cell, text in texts.items()}
            shown = " or ".join(f'"{separator}"' for separator in separators)
            sentences.append(f"Several labels a photo, joined by {shown}. --no-multi-label takes each cell as one.")
        elif example := next((text for text in texts.values() if "," in text), None):
            sentences.append(f'Cells such as "{example}" are one label each. --multi-label cuts them at the comma.')
    labels = {cell: tuple(dict.fromkeys(filter(None, map(clean_label, found)))) for cell, found in parts.items()}
    if not multi_label:
        labels = {cell: found for cell, found in labels.items() if found}
    return CellLabels([labels.get(cell) for cell in cells], bool(multi_label), sentences)


def read_answers(cells: list[str], multi_label: bool) -> CellLabels:
    """The labels in a table of `flowers label`, which says itself whether a photo has several. Nothing is guessed."""

    def read(cell: str) -> Labels:
        listed = _as_list(cell) if multi_label else [cell]
        names = map(clean_label, cell.split(";") if listed is None else listed)
        return tuple(dict.fromkeys(filter(None, names))) if cell else None

    labels = {cell: read(cell) for cell in set(cells)}
    return CellLabels([labels[cell] for cell in cells], multi_label, [])


def read_ticks(
    rows: list[tuple[str, list[str]]], classes: list[str], multi_label: bool | None, origin: str
) -> CellLabels:
    """The labels in a column for each class, from each row's photo name and cells.

    A row of blanks has no label yet, and a row of zeros has none that applies.
    """
    names = [clean_label(name) for name in classes]
    labels: list[Labels] = []
    for photo, cells in rows:
        for name, cell in zip(names, cells, strict=True):
            if cell and cell.casefold() not in TICKS and cell.casefold() not in NO_TICKS:
                raise FlowersError(f'{origin}: "{photo}" has "{cell}" in the column "{name}". Write 0 or 1.')
        ticked = tuple(name for name, cell in zip(names, cells, strict=True) if cell.casefold() in TICKS)
        labels.append(ticked if any(cells) and not any(map(means_unlabelled, ticked)) else None)
    if several := next((found for found in labels if found and len(found) > 1), None):
        if multi_label is False:
            raise FlowersError(
                f"--no-multi-label cannot apply: a row of {origin} ticks {' and '.join(several)}. Leave the flag out, "
                "or choose one column with --label-column."
            )
        return CellLabels(labels, True, ["Several labels a photo: some rows have several ticks."])
    if multi_label or () not in labels:
        return CellLabels(labels, bool(multi_label), [])
    sentence = "Rows without a tick count as unlabelled. With --multi-label they mean that no label applies."
    return CellLabels([found or None for found in labels], False, [sentence])


def _as_list(cell: str) -> list[str] | None:
    """A list in JSON, or as pandas writes one."""
    if cell.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError):
                value = parse(cell)
                items = value.get("choices") if isinstance(value, dict) else value
                if isinstance(items, list) and all(isinstance(item, str | int | float) for item in items):
                    return [str(item) for item in items]
    return None


def _separators(texts: list[str], multi_label: bool | None, origin: str, at_spaces: bool) -> str:
    """The characters that join labels in these cells."""
    present = "".join(separator for separator in ";|," if any(separator in text for text in texts))
    if multi_label and not present:
        return " " if at_spaces else ""
    if ";" in present or "|" in present:
        return present if _commas_join(texts) else present.replace(",", "")
    if multi_label:
        return present
    joined = [text for text in texts if "," in text]
    if joined:
        is_decimal = all(re.fullmatch(r"-?\d+,\d+", text) for text in joined)
        if _commas_join(texts) and not is_decimal:
            return ","
        parts = Counter(part.strip() for text in texts for part in set(text.split(",")))
        if max(parts.values()) > 1:
            raise _one_or_several(origin, joined[0])
    elif example := _joined_by_spaces(texts):
        raise _one_or_several(origin, example)
    return ""


def _commas_join(texts: list[str]) -> bool:
    """A comma may be part of a name, as in "tench, Tinca tinca". It joins labels when a part also stands alone."""
    alone = {spelling_key(piece) for text in texts for piece in re.split("[;|]", text)}
    return any(spelling_key(part) in alone for text in texts if "," in text for part in text.split(","))


def _joined_by_spaces(texts: list[str]) -> str | None:
    """A cell that looks like several labels: a few words recur in many combinations, or each also stands alone."""
    combinations = {frozenset(spelling_key(text).split()): text for text in texts}
    vocabulary = {word for combination in combinations for word in combination}
    longer = [combination for combination in combinations if len(combination) > 1]
    extended = [whole for whole in longer if len(whole) > 2 and any(whole - {word} in combinations for word in whole)]
    if len(combinations) > len(vocabulary) or (extended and 4 * len(extended) >= len(longer)):
        return combinations[longer[0]]
    composed = [whole for whole in longer if all(frozenset({word}) in combinations for word in whole)]
    return combinations[composed[0]] if composed and 4 * len(composed) >= len(longer) else None


def _one_or_several(origin: str, example: str) -> FlowersError:
    return FlowersError(
        f'{origin}: a cell such as "{example}" could be one label or several. Give --multi-label for several, or '
        "--no-multi-label for one."
    )
