"""Turns a table of any format into rows of text."""

import csv
import io
import json
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...photos.finding import EXTENSIONS
from ...support.errors import FlowersError
from .names import split_named

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".json")
PHOTO_SUFFIX = f"(?i:{'|'.join(map(re.escape, sorted(EXTENSIONS)))})"
_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 200
Row = tuple[int, list[str]]
"""The number by which the user finds a row, and its cells."""


@dataclass(frozen=True)
class Sheet:
    """A table whose columns have no meaning yet. It has no blank rows."""

    origin: str
    """What messages call it."""
    file: Path | None
    rows: list[Row]
    header: list[str] | None = None
    """None when the header, if there is one, is still among the rows."""
    tab: str = ""

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self.file.parent if self.file else Path.cwd()


def load_sheets(file: Path, origin: str) -> list[Sheet]:
    """The sheets of a workbook, or the one of a text file."""
    suffix = file.suffix.lower()
    if suffix == ".xlsx":
        return _workbook(file, origin)
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:  # UTF-16 without a byte-order mark decodes, to text that is half zeros.
        advice = "as UTF-8" if "json" in suffix else 'as "CSV UTF-8" or as xlsx'
        raise FlowersError(f"{origin} is not UTF-8 text. Save it {advice}.")
    if "json" in suffix:
        records = _records(text, origin, suffix == ".jsonl" and not text.lstrip().startswith("["))
        header = list(dict.fromkeys(key for _, record in records for key in record))
        rows = [(number, [_text(record.get(key)) for key in header]) for number, record in records]
        return [Sheet(origin, file, _filled(rows), header)]
    try:
        return [Sheet(origin, file, _filled(list(enumerate(_split_text(text), 1))))]
    except csv.Error as error:
        raise FlowersError(
            f"{origin} cannot be read as a table: {error}. Look for a quote that is not closed."
        ) from None


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    """A DataFrame's rows, numbered by position."""
    has_header = list(frame.columns) != list(range(frame.shape[1]))
    header = [str(column) for column in frame.columns] if has_header else None
    return Sheet("The DataFrame", None, _filled(list(enumerate(_cells(frame)))), header)


def _filled(rows: list[Row]) -> list[Row]:
    # A leading line break stays, since it may show that a stray quote has swallowed the next row.
    stripped = ((n, [cell.rstrip() if cell[:1] == "\n" else cell.strip() for cell in cells]) for n, cells in rows)
    return [(number, cells) for number, cells in stripped if any(cells)]


def _text(value: Any) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str)
    return "" if value is None or value != value else str(value)  # NaN differs from itself.


def _cells(frame: pd.DataFrame) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in frame.astype(object).where(frame.notna(), "").to_numpy()]


def _workbook(file: Path, origin: str) -> list[Sheet]:
    import pandas as pd

    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles that it cannot keep.
            tabs = pd.read_excel(file, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except Exception as error:  # A damaged workbook raises whatever its zip or XML reader does.
        raise FlowersError(
            f"{origin} cannot be read as an Excel workbook ({error}). Save it again as xlsx or CSV; if it is an "
            "archive of photos, rename it to .zip."
        ) from None
    return [
        Sheet(
            f"{origin} [{tab}]" if len(tabs) > 1 else origin,
            file,
            _filled(list(enumerate(_cells(frame), 1))),
            tab=tab,
        )
        for tab, frame in tabs.items()
    ]


def _split_text(text: str) -> list[list[str]]:
    lines = text.split("\n")
    sample = [line for line in lines[:_SAMPLE_LINES] if line.strip()]
    separator = max(_SEPARATORS, key=lambda candidate: _separates(candidate, sample))
    starts_with_photo = sum(bool(re.match(rf"[^{_SEPARATORS}]*{PHOTO_SUFFIX} +[^\s{_SEPARATORS}]", x)) for x in sample)
    if 2 * sum(separator in line for line in sample) >= len(sample) > 2 * starts_with_photo:
        return list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
    rows = [_split_at_spaces(line) for line in lines]
    rests = [row[1:] for row in rows if len(row) > 1 and re.search(f"{PHOTO_SUFFIX}$", row[0])]
    are_words = all(cell.isalpha() and not split_named(cell) for rest in rests for cell in rest)
    if rests and (are_words or len(set(map(len, rests))) > 1):  # Then the spaces lie within the labels.
        return [[*row[:1], " ".join(row[1:])] if len(row) > 2 else row for row in rows]
    return rows


def _separates(separator: str, lines: list[str]) -> tuple[int, int]:
    """How many photos' names a separator sets apart, and how many lines it cuts into the same number of cells."""
    rows = [next(csv.reader([line], delimiter=separator)) for line in lines if separator in line]
    name = re.compile(rf"[^{_SEPARATORS}]+{PHOTO_SUFFIX}\s*")
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return sum(any(map(name.fullmatch, row)) for row in rows if len(row) > 1), max(widths.values(), default=0)


def _split_at_spaces(line: str) -> list[str]:
    if line.startswith("#"):
        return []
    if match := re.match(rf"(\D.*?{PHOTO_SUFFIX})(\s.*|$)", line):  # A photo's name may hold spaces.
        return [match[1], *match[2].split()]
    return line.split()


def _records(text: str, origin: str, is_lines: bool) -> list[tuple[int, dict[str, Any]]]:
    pieces = text.split("\n") if is_lines else [text]
    values = []
    for number, piece in enumerate(pieces, 1):
        try:
            if piece.strip():
                values.append((number, json.loads(piece)))
        except json.JSONDecodeError as error:
            line = number + error.lineno - 1
            raise FlowersError(f"{origin}, line {line} is not valid JSON: {error.msg}. Correct that line.") from None
    if len(values) == 1 and isinstance(whole := values[0][1], list):
        values = list(enumerate(whole, 1))
    elif values and not is_lines and isinstance(whole := values[0][1], dict):
        values = list(enumerate(({"path": path, "label": label} for path, label in whole.items()), 1))
    for number, value in values:
        if not isinstance(value, dict):
            raise FlowersError(f'{origin}, row {number} is not an object such as {{"path": "a.jpg", "label": "b"}}.')
    return [(number, _flattened(value)) for number, value in values]


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Label Studio nests the photo under "data", and the answer deep inside "annotations"."""
    try:
        results = [result for annotation in record["annotations"] for result in annotation["result"]]
        choices = [choice for result in results for choice in result["value"].get("choices", [])]
        return {**record["data"], "label": {"choices": choices} if choices else None}
    except KeyError, TypeError, AttributeError:
        return record
