"""A table of paths and labels: CSV, TSV, xlsx or a DataFrame."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from ..settings.fields import DataSettings
from ..support.errors import FlowersError, did_you_mean
from ..support.spreadsheet import from_cell
from .photo_set import SPLIT_NAMES, Photo, PhotoSet, Split, clean_label

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_NAMES = {
    "path": ("path", "filepath", "imagepath", "photopath", "file", "filename", "fname", "image", "photo", "img"),
    "label": ("label", "labels", "class", "classname", "category", "species", "target"),
    "split": ("split", "subset", "set", "isvalid"),
    "group": ("group",),
}
_IS_VALID: dict[str, Split] = {"true": "valid", "1": "valid", "false": "train", "0": "train"}
Rows = list[tuple[int, list[str]]]


def read_table(file: Path, settings: DataSettings) -> PhotoSet:
    """Paths are relative to the table's folder."""
    import pandas as pd

    try:
        if file.suffix.lower() == ".xlsx":
            sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=str, keep_default_na=False)
            tables = [list(enumerate(_cells(sheet), 1)) for sheet in sheets.values()]
            labelled = [rows for rows in tables if any(_is_header(cells, settings) for _, cells in rows)]
            if len(labelled) > 1:
                raise FlowersError(f"{file} has {len(labelled)} sheets of labels. Keep one, or save it as CSV.")
            rows = (labelled or tables)[0]
        else:
            lines = list(io.StringIO(file.read_text(encoding="utf-8-sig")))
            # The separator shows in the header, and not in a title above it.
            start = next((i for i, line in enumerate(lines) if _is_header(re.split("[,;\t|]", line), settings)), None)
            if start is None:
                raise _no_header(str(file), settings)
            dialect = csv.Sniffer().sniff(lines[start], delimiters=",;\t|")
            frame = pd.read_csv(
                io.StringIO("\n" * start + "".join(lines[start:])),
                skiprows=start,
                sep=dialect.delimiter,
                header=None,
                dtype=str,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
            rows = list(enumerate(_cells(frame), start + 1))
    except UnicodeDecodeError:
        raise FlowersError(f'{file} is not UTF-8 text. Save it as "CSV UTF-8" or as xlsx.') from None
    except (ValueError, csv.Error, zipfile.BadZipFile) as error:
        raise FlowersError(f"{file} cannot be read as a table: {str(error).strip()}") from None
    return PhotoSet.of(file.stem, _photos(str(file), rows, file.parent, settings))


def read_frame(frame: pd.DataFrame, settings: DataSettings) -> PhotoSet:
    """Paths are relative to the working directory."""
    rows = [(-1, [str(column) for column in frame.columns]), *enumerate(_cells(frame))]
    return PhotoSet.of("table", _photos("The DataFrame", rows, Path(), settings))


def _cells(frame: pd.DataFrame) -> list[list[str]]:
    return [[str(cell).strip() for cell in row] for row in frame.astype(object).where(frame.notna(), "").to_numpy()]


def _column(header: list[str], role: str, settings: DataSettings) -> int | None:
    def key(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    keys, given = [key(cell) for cell in header], getattr(settings, f"{role}_column", None)
    return next((keys.index(name) for name in ([key(given)] if given else _NAMES[role]) if name in keys), None)


def _is_header(cells: list[str], settings: DataSettings) -> bool:
    return all(_column(cells, role, settings) is not None for role in ("path", "label"))


def _no_header(origin: str, settings: DataSettings) -> FlowersError:
    path, label = settings.path_column or "path", settings.label_column or "label"
    return FlowersError(
        f'{origin} has no header with the columns "{path}" and "{label}". '
        "Name them so, or give their names as path_column and label_column."
    )


def _photos(origin: str, rows: Rows, root: Path, settings: DataSettings) -> list[Photo]:
    start = next((i for i, (_, cells) in enumerate(rows) if _is_header(cells, settings)), None)
    if start is None:
        raise _no_header(origin, settings)
    header = rows[start][1]
    columns = {role: _column(header, role, settings) for role in _NAMES}
    if settings.group_column and columns["group"] is None:
        hint = did_you_mean(settings.group_column, header)
        raise FlowersError(f'{origin} has no column "{settings.group_column}".{hint}')
    for index in columns.values():
        if index is not None and header.count(header[index]) > 1:
            raise FlowersError(f'{origin} has two columns "{header[index]}". Rename one.')
    says_valid = columns["split"] is not None and "valid" in header[columns["split"]].lower()
    splits = _IS_VALID if says_valid else SPLIT_NAMES
    photos = []
    for number, cells in rows[start + 1 :]:
        if not any(cells) or cells == header:
            continue
        cell = {role: "" if index is None else from_cell(cells[index]) for role, index in columns.items()}
        where = f"{origin}, row {number}"
        if empty := [role for role in ("path", "label") if not cell[role]]:
            raise FlowersError(f"{where}: the {empty[0]} is empty. Fill it in or delete the row.")
        if cell["split"] and cell["split"].lower() not in splits:
            raise FlowersError(f'{where}: the split "{cell["split"]}" is none of {", ".join(splits)}.')
        path = _find(where, root, cell["path"])
        photos.append(
            Photo(path, (clean_label(cell["label"]),), splits.get(cell["split"].lower()), cell["group"] or None)
        )
    if not photos:
        raise FlowersError(f"{origin} has no rows under its header.")
    return photos


def _find(where: str, root: Path, text: str) -> Path:
    written = text.replace("\\", "/")
    for spelling in (written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written)):
        if (root / spelling).is_file():
            return (root / spelling).absolute()
    folder = Path(written).parent
    beside = [(folder / path.name).as_posix() for path in (root / folder).glob("*")]
    raise FlowersError(f'{where}: no photo at "{text}".{did_you_mean(written, beside)}')
