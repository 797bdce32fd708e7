"""A sheet whose header and column of photos are known."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...support.errors import FlowersError, did_you_mean
from ..photo_set import Split
from .names import column_key, quoted, split_named
from .photo_index import PhotoIndex, at_path, why_not_found
from .sheets import Row, Sheet


@dataclass(frozen=True)
class Table:
    """A sheet whose rows name photos. All rows are as wide as `header`."""

    sheet: Sheet
    header: list[str]
    """The columns' names, or their numbers from 1 when the sheet has no header."""
    has_header: bool
    rows: list[Row]
    photo_column: int

    @cached_property
    def split(self) -> Split | None:
        """The split that the sheet's, the file's or the folder's name gives."""
        file = self.sheet.file
        folders = reversed(Path(self.sheet.origin).parts[:-1])
        names = [self.sheet.tab, file.stem, *folders] if file else []
        return next(filter(None, map(split_named, names)), None)

    def values(self, column: int) -> list[str]:
        """A column's cells."""
        return [cells[column] for _, cells in self.rows]

    def column(self, name: str) -> int | None:
        """The column of this name, ignoring case and punctuation, or else of this number."""
        same = [i for i, other in enumerate(self.header) if other == name]
        same = same or [i for i, other in enumerate(self.header) if column_key(other) == column_key(name) != ""]
        if len(same) > 1:
            raise FlowersError(f'{self.sheet.origin} has two columns "{self.header[same[0]]}". Rename one.')
        if not same and name.isdecimal() and 1 <= int(name) <= len(self.header):
            return int(name) - 1
        return same[0] if same else None

    def require(self, name: str, flag: str) -> int:
        """The column that a flag names."""
        if (column := self.column(name)) is not None:
            return column
        known = f"Its columns are {quoted(self.header, 20)}."
        if not self.has_header:
            known = f"It has no header, so give a number from 1 to {len(self.header)}."
        hint = did_you_mean(name, self.header)
        raise FlowersError(f'{self.sheet.origin} has no column "{name}" for {flag}. {known}{hint}')

    def photos(self, index: PhotoIndex) -> list[Path]:
        """Each row's photo. A row that has none is refused, with its number."""
        folder, paths = self.sheet.folder, []
        cell_of: dict[Path, str] = {}
        for number, cells in self.rows:
            where, cell = f"{self.sheet.origin}, row {number}", cells[self.photo_column]
            self._check_quotes(where, cells, index)
            if not cell:
                raise FlowersError(f"{where}: the path is empty. Fill it in or delete the row.")
            # Competitions number their training and test photos alike, and give labels for the training ones.
            found = index.find(cell, folder, [self.split or "", *cells, "train"])
            if len(found) != 1:
                raise FlowersError(f"{where}: {why_not_found(cell, folder, found)}")
            earlier = cell_of.setdefault(found[0], cell)
            if earlier != cell and not (at_path(cell, folder) and at_path(earlier, folder)):
                raise FlowersError(f'{where}: "{cell}" and "{earlier}" both find "{found[0]}". Correct one of them.')
            paths.append(found[0])
        return paths

    def _check_quotes(self, where: str, cells: list[str], index: PhotoIndex) -> None:
        """A cell may have several lines, but not lines that are rows of their own."""
        for line in (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:]):
            pieces = [piece.strip(' "') for piece in re.split("[,;\t|]", line)]
            if len(pieces) > max(1, self.photo_column) and index.find(pieces[self.photo_column], self.sheet.folder):
                raise FlowersError(f'{where}: a stray quote (") swallows the rows below it. Remove or close the quote.')
