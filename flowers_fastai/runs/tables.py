"""A run's CSV files: its photos, its answers and its epochs. The readers raise ValueError for a damaged one."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..datasets.photo_set import SPLIT_NAMES, Photo, PhotoSet, Split, printable
from ..support.spreadsheet import from_cell, to_cell
from ..tasks.scores import Answer
from .records import Epoch


def photos_to_csv(photos: PhotoSet) -> str:
    """splits.csv. Several labels are a JSON list."""

    def labels(photo: Photo) -> str:
        return json.dumps(photo.labels, ensure_ascii=False) if photos.multi_label else to_cell(photo.label)

    header = ("path", "sha256", "labels" if photos.multi_label else "label", "split")
    return _to_csv(header, [(to_cell(printable(str(p.path))), p.sha256, labels(p), p.split) for p in photos.photos])


def photos_from_csv(content: bytes) -> list[Photo]:
    """From splits.csv."""

    def labels(row: dict[str, str]) -> tuple[str, ...]:
        return tuple(json.loads(row["labels"])) if "labels" in row else (from_cell(row["label"]),)

    try:
        return [
            Photo(Path(from_cell(row["path"])), labels(row), SPLIT_NAMES[row["split"]], sha256=row["sha256"])
            for row in _rows(content)
        ]
    except (KeyError, TypeError) as error:
        raise ValueError(error) from None


def splits_from_csv(content: bytes) -> dict[str, Split]:
    """By SHA-256."""
    try:
        return {row["sha256"]: SPLIT_NAMES[row["split"]] for row in _rows(content)}
    except KeyError as error:
        raise ValueError(error) from None


def answers_to_csv(answers: Iterable[Answer]) -> str:
    """test_answers.csv. Several labels are joined by semicolons."""
    rows = [
        (*map(to_cell, (path, label, answer)), f"{confidence:.6f}", str(right).lower(), str(unknown).lower())
        for path, label, answer, confidence, right, unknown in answers
    ]
    return _to_csv(Answer._fields, rows)


def epochs_to_csv(epochs: Sequence[Epoch]) -> str:
    """A stage's log, without the columns that its task does not fill."""
    columns = [name for name in Epoch._fields if not epochs or getattr(epochs[0], name) is not None]
    return _to_csv(columns, [epoch[: len(columns)] for epoch in epochs])


def epochs_from_csv(content: bytes) -> list[Epoch]:
    """From a stage's log."""
    try:
        return [Epoch(int(row.pop("epoch")), **{k: float(v) for k, v in row.items()}) for row in _rows(content)]
    except (KeyError, TypeError) as error:
        raise ValueError(error) from None


def _to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue()


def _rows(content: bytes) -> list[dict[str, str]]:
    try:
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), restval=""))
    except csv.Error as error:
        raise ValueError(error) from None
