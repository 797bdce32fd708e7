"""`flowers predict`: a stream of photos in, a row for each out."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from ..inference.classifier import Classifier, Prediction, Scored
from ..photos.finding import photos_under
from ..support.errors import FlowersError, PhotoError
from ..support.files import replacing
from ..support.spreadsheet import to_cell
from ..support.terminal import say
from ..support.wording import counted, visible

if TYPE_CHECKING:
    from ..inference.sorting import Sorter

_HEATMAP = ".heatmap.png"


def each_photo(places: list[Path]) -> Iterator[Path]:
    """The files that were named, and the photos in the folders."""
    found = False
    for place in places:
        for path in photos_under(place) if place.is_dir() else [place]:
            found = True
            yield path
    if not found:
        raise FlowersError(f'There are no photos in "{places[0]}".')


def print_answers(
    classifier: Classifier,
    places: list[Path],
    top: int | None,
    form: str,
    heatmaps: Path | None,
    sorter: Sorter | None,
) -> int:
    """Returns the exit status."""
    printer, failed = _FORMS[form](classifier, top), False
    for path, scored in classifier.stream_scores(each_photo(places)):
        if isinstance(scored, PhotoError):
            failed = True
            printer.error(path, scored)
            continue
        printer.answer(path, answer := classifier.answer(scored, top), scored)
        if sorter:
            sorter.add(path, scored)
        if heatmaps:
            names = (heatmaps / f"{path.stem}{f'-{n}' if n > 1 else ''}{_HEATMAP}" for n in count(1))
            with replacing(next(name for name in names if not name.exists()), durable=False) as file:
                classifier.heatmap(path, answer.label or None).overlay().save(file, "PNG")
    if sorter:
        _copy_sorted(sorter)
    return int(failed)


def _copy_sorted(sorter: Sorter) -> None:
    from ..inference.sorting import UNKNOWN, UNSURE

    say(f'Copying into "{sorter.root}"')
    outcome = sorter.copy()
    unsure, unknown = outcome.copied[UNSURE], outcome.copied[UNKNOWN]
    classes = outcome.copied.total() - unsure - unknown
    say(f"New copies: {classes:,} in the classes' folders, {unsure:,} in {UNSURE}, {unknown:,} in {UNKNOWN}.")
    if outcome.present:
        say(f"Already there: {counted(outcome.present, 'photo')}.")
    if outcome.elsewhere:
        say(
            f"Already there under another answer, and left so: {counted(outcome.elsewhere, 'photo')}. "
            "To sort afresh, name a new folder."
        )


class _Lines:
    def __init__(self, classifier: Classifier, top: int | None) -> None:
        """Prints the header, if the form has one."""

    def answer(self, path: Path, answer: Prediction, scored: Scored) -> None:
        print(visible(f"{path}  {answer}"))

    def error(self, path: Path, error: PhotoError) -> None:
        print(visible(f"{path}  error: {error}"))


class _JsonLines(_Lines):
    def answer(self, path: Path, answer: Prediction, scored: Scored) -> None:
        print(json.dumps({"path": str(path), **asdict(answer)}))

    def error(self, path: Path, error: PhotoError) -> None:
        print(json.dumps({"path": str(path), "error": str(error)}))


class _Ranks(_Lines):
    """A pair of columns for each label that an answer can have."""

    def __init__(self, classifier: Classifier, top: int | None) -> None:
        self._ranks = classifier.task.most_listed(top)
        pairs = [f"{column}_{rank + 1}" for rank in range(self._ranks) for column in ("label", "probability")]
        _print_row(["path", *pairs, "unknown", "error"])

    def answer(self, path: Path, answer: Prediction, scored: Scored) -> None:
        cells = [cell for label, probability in answer for cell in (label, f"{probability:.6f}")]
        _print_row([path, *cells, *[""] * 2 * (self._ranks - len(answer)), str(answer.unknown).lower(), ""])

    def error(self, path: Path, error: PhotoError) -> None:
        _print_row([path, *[""] * (2 * self._ranks + 1), error])


class _Wide(_Lines):
    """A column for each class. A photo that cannot be read keeps its row, so that rows match photos."""

    def __init__(self, classifier: Classifier, top: int | None) -> None:
        self._classifier = classifier
        _print_row(["path", "label", *classifier.classes])

    def answer(self, path: Path, answer: Prediction, scored: Scored) -> None:
        label = "; ".join(answer.labels) if self._classifier.task.multi_label else answer.label
        _print_row([path, label, *(f"{probability:.6g}" for probability in scored.probabilities)])

    def error(self, path: Path, error: PhotoError) -> None:
        print(visible(error.about(path)), file=sys.stderr)
        _print_row([path, "", *[""] * len(self._classifier.classes)])


def _print_row(cells: Iterable[object]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(to_cell(str(cell)) for cell in cells)


_FORMS: dict[str, type[_Lines]] = {"table": _Lines, "json": _JsonLines, "csv": _Ranks, "wide": _Wide}
