"""The table in which `flowers label` keeps a person's answers. Any number of tabs and processes may share it."""

import csv
import io
import json
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from ..support.errors import FlowersError, UsageError
from ..support.files import write_file
from ..support.spreadsheet import from_cell, to_cell
from .readers.cells import Labels, read_answers, read_cells
from .readers.photo_index import PhotoIndex
from .readers.sheets import Row, load_sheets
from .readers.table_kinds import NOTE_COLUMN

SKIPPED, CONFIRMED, KEPT_DUPLICATE = "skipped", "label confirmed", "duplicate kept"
GUESSED_RIGHT, GUESSED_WRONG = "spot check: guess was right", "spot check: guess was wrong"
_PLAIN_COLUMNS = {"path", "label", "labels", "split", "group"}


@dataclass(frozen=True)
class Answer:
    """A photo's row."""

    labels: Labels = None
    notes: frozenset[str] = frozenset()
    cells: Mapping[str, str] = field(default_factory=dict)
    """The other columns, as they are written."""

    @property
    def is_open(self) -> bool:
        """The photo is neither labelled nor skipped."""
        return self.labels is None and SKIPPED not in self.notes


Answers = Mapping[Path, Answer]
Changes = Mapping[Path, Answer | None]
"""None deletes a row."""


def can_be_listed(photo: Path) -> bool:
    """Whether a table's reader would find the photo again by its path."""
    return not any(c in "\\\r\n" or "\ud800" <= c <= "\udfff" for c in photo.as_posix())


def are_several(answers: Answers) -> bool:
    """Whether some photo has more labels than one, or none that applies."""
    return any(answer.labels is not None and len(answer.labels) != 1 for answer in answers.values())


class AnswerTable:
    """Answers about `photos`. A file that could not be written back whole is refused; other rows and columns stay."""

    def __init__(self, file: str | os.PathLike[str], photos: Sequence[Path]) -> None:
        self.file, self._name = Path(file).expanduser().resolve(), os.fspath(file)
        if self.file.suffix.lower() != ".csv" or self.file.is_dir():
            raise UsageError(f'The answers go to a .csv file, and "{file}" is none. Give another with --labels.')
        self._real_folders = {folder: folder.resolve() for folder in {photo.parent for photo in photos}}
        self._photos = {self._place(photo): photo for photo in photos}
        self._common_folder = os.path.commonpath(self._real_folders)
        self._ends = list(dict.fromkeys(end(photos, key=lambda photo: photo.parent.parts) for end in (min, max)))
        self._index = PhotoIndex(lambda: photos)
        self._content, self._columns, self._is_foreign = b"", list[str](), False
        self._answers: dict[Path, Answer] = {}
        self._path_cells: dict[Path, str] = {}
        if self.read() and self._answers.keys().isdisjoint(photos):
            raise UsageError(f"{file} holds the labels of other photos. Give another file with --labels.")

    def find(self, photo: str | os.PathLike[str]) -> Path | None:
        """The photo as `photos` spells it, by whatever links it is reached."""
        return self._photos.get(self._place(Path(os.path.abspath(photo))))

    def read(self) -> Answers:
        """What the file holds now."""
        content = self.file.read_bytes() if self.file.exists() else b""
        if content != self._content:
            self._parse(load_sheets(self.file, self._name)[0].rows if content.strip() else [])
            self._content = content
        return self._answers

    def change(self, decide: Callable[[Answers], Changes]) -> None:
        """Writes what `decide` makes of the current answers. No other writer comes between."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.file.with_name(f".{self.file.name}.lock")):
            if not (changes := decide(self.read())):
                return
            if self._is_foreign and not (backup := self.file.with_name(f"{self.file.name}.bak")).exists():
                shutil.copy2(self.file, backup)
            answers = {path: answer for path, answer in {**self._answers, **changes}.items() if answer}
            answers |= {path: Answer() for path in self._outposts(answers) if path not in answers}
            content = self._render(answers)
            write_file(self.file, content)
            self._answers, self._content, self._is_foreign = answers, content, False

    def _place(self, photo: Path) -> Path:
        # The file's own link is not followed: two links to one picture are two photos.
        if photo.parent not in self._real_folders:
            self._real_folders[photo.parent] = photo.parent.resolve()
        return self._real_folders[photo.parent] / photo.name

    def _outposts(self, answers: Answers) -> list[Path]:
        """`flowers train` seeks unlabelled photos in the folder around the rows. Blank rows widen that to all."""
        folders = {os.path.dirname(photo) for photo in answers}
        is_narrower = bool(folders) and len(os.path.commonpath(folders)) > len(self._common_folder)
        return self._ends if is_narrower else []

    def _parse(self, rows: list[Row]) -> None:
        header = rows[0][1] if rows else ["path", "label", NOTE_COLUMN]
        header = [name.lower() if name.lower() in {*_PLAIN_COLUMNS, NOTE_COLUMN} else name for name in header]
        label = "labels" if "labels" in header else "label"
        is_ours = NOTE_COLUMN in header
        is_regular = len(set(header)) == len(header) == max((len(cells) for _, cells in rows), default=len(header))
        has_one_label_column = ("label" in header) != ("labels" in header)
        if not (
            is_regular and "path" in header and has_one_label_column and (is_ours or set(header) <= _PLAIN_COLUMNS)
        ):
            raise UsageError(
                f'{self._name} is not a table of answers, with the columns "path" and "label", so it is left as it is. '
                "Give another file with --labels."
            )
        records = [dict(zip(header, cells + [""] * len(header), strict=False)) for _, cells in rows[1:]]
        texts = [from_cell(record.pop(label)) for record in records]
        found = read_answers(texts, label == "labels") if is_ours else read_cells(texts, None, self._name)
        answers, path_cells = {}, {}
        for (number, _), record, labels in zip(rows[1:], records, found.labels, strict=True):
            cell = from_cell(record.pop("path"))
            if (photo := self._named_by(cell)) in answers:
                raise FlowersError(f'{self._name}, row {number}: "{cell}" has an earlier row too. Delete one of them.')
            notes = frozenset(filter(None, from_cell(record.pop(NOTE_COLUMN, "")).split("; ")))
            answers[photo] = Answer(labels, notes, {name: text for name, text in record.items() if text})
            path_cells[photo] = cell
        # A photo that was found by its name gets its path anew.
        self._path_cells = {photo: cell for photo, cell in path_cells.items() if not self.find(photo)}
        self._columns = [name for name in header if name not in ("path", label, NOTE_COLUMN)]
        self._answers, self._is_foreign = answers, not is_ours

    def _named_by(self, cell: str) -> Path:
        written = self.file.parent / cell
        if photo := self._photos.get(self._place(written)):
            return photo
        found = self._index.find(cell, self.file.parent)
        return self.find(found[0]) or written if len(found) == 1 else written

    def _path_cell(self, photo: Path) -> str:
        if photo not in self._path_cells:
            place, folder = self._place(photo), self.file.parent
            cell = (place.relative_to(folder) if place.is_relative_to(folder) else place).as_posix()
            self._path_cells[photo] = f"./{cell}" if cell[0].isspace() else cell  # Readers strip a cell.
        return self._path_cells[photo]

    def _render(self, answers: Answers) -> bytes:
        several, text = are_several(answers), io.StringIO()
        columns = list(dict.fromkeys([*self._columns, *(name for answer in answers.values() for name in answer.cells)]))
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["path", "labels" if several else "label", *columns, NOTE_COLUMN])
        for photo, answer in answers.items():
            label = ""
            if answer.labels is not None:
                label = json.dumps(answer.labels, ensure_ascii=False) if several else answer.labels[0]
            others = (answer.cells.get(name, "") for name in columns)
            notes = "; ".join(sorted(answer.notes))
            writer.writerow([to_cell(self._path_cell(photo)), to_cell(label), *others, to_cell(notes)])
        return text.getvalue().encode()
