"""A run's files."""

import csv
import io
import json
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..datasets.photo_set import SPLIT_NAMES, SPLITS, Photo, PhotoSet, Split, printable
from ..settings.fields import Settings, make_settings
from ..settings.ini_file import read_values, render
from ..support.errors import FlowersError, UsageError
from ..support.files import PARTIAL_FILES, write_file
from ..support.spreadsheet import from_cell, to_cell
from ..support.wording import counted
from .logs import epochs_from_csv, to_csv, to_events
from .records import FORMAT, STAGES, DataRecord, Epoch, Metrics

_LIBRARIES = ("flowers_fastai", "torch", "torchvision", "fastai", "timm", "optuna", "onnx", "onnxruntime")
_FILES = (
    "settings.ini", "splits.csv", "inherited.csv", "report.html", "study.db", "study.db-journal", "study.db.lock",
    "model.onnx", "model.int8.onnx", "model.plain.onnx", "model.int8.plain.onnx",
)  # fmt: skip
_FOLDERS = ("models", "checkpoints", "charts", "logs")
_LOCK = ".flowers.lock"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.onnx = self.path / "model.onnx"
        self.report = self.path / "report.html"
        self.study = self.path / "study.db"
        self._metrics = self.path / "metrics.json"

    def variant(self, *, int8: bool, plain: bool) -> Path:
        return self.path / f"model{'.int8' * int8}{'.plain' * plain}.onnx"

    def learner(self, stage: str) -> Path:
        return self.path / "models" / f"{stage}.pkl"

    def weights(self, stage: str) -> Path:
        return self.path / "checkpoints" / f"{stage}.safetensors"

    def resume_point(self, fit: str) -> Path:
        return self.path / "checkpoints" / f"{fit}.resume.safetensors"

    def drop_resume_points(self, keep: str = "") -> None:
        for path in self.path.glob("checkpoints/*.resume.safetensors"):
            if path != self.resume_point(keep):
                path.unlink()

    def chart(self, name: str) -> Path:
        return self.path / "charts" / f"{name}.png"

    def exists(self) -> bool:
        return self._metrics.is_file()

    @classmethod
    def all_under(cls, exports: Path) -> list["RunFolder"]:
        """The newest first."""
        found = sorted(exports.glob("*/metrics.json"), key=lambda path: path.stat().st_mtime, reverse=True)
        return [cls(path.parent) for path in found]

    def check_usable(self) -> None:
        """Refuses a place that holds something other than a run, before anything is written there."""
        if self.path.is_file():
            raise UsageError(f'"{self.path}" is a file, and a run needs a folder.')
        is_run = (self.path / _LOCK).exists() or (self.exists() and (self.path / "splits.csv").exists())
        if not is_run and any(not path.name.startswith(".") for path in self.path.glob("*")):
            raise UsageError(f'"{self.path}" holds other files and is not a run. Choose another folder with --out.')

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One writer at a time. The system frees the lock if its process dies."""
        self.check_usable()
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise FlowersError(
                f'Another process is working in "{self.path}". Wait for it, or choose another --out.'
            ) from None
        try:
            for leftover in list(self.path.rglob(PARTIAL_FILES)):
                leftover.unlink()
            yield
        finally:
            lock.release()
            if is_new and not self.exists():  # A call that failed leaves no empty run behind.
                shutil.rmtree(self.path, ignore_errors=True)

    def create(
        self, settings: Settings, photos: PhotoSet, inherited: Mapping[str, Split] | None = None, by_hand: bool = False
    ) -> None:
        """Starts afresh. metrics.json goes first and comes last, so a half-made folder is not a run."""
        self._metrics.unlink(missing_ok=True)
        for name in _FILES:
            (self.path / name).unlink(missing_ok=True)
        for name in _FOLDERS:
            if (self.path / name).exists():
                shutil.rmtree(self.path / name)
        write_file(self.path / "settings.ini", render(settings))
        self.write_photos(photos)
        if inherited:
            write_file(self.path / "inherited.csv", to_csv(("sha256", "split"), inherited.items()))
        counts: dict[str, list[int]] = {split: photos.counts(split) for split in SPLITS}
        data = DataRecord(
            name=photos.name, fingerprint=photos.fingerprint(), counts=counts, unreadable=photos.unreadable,
            notes=photos.notes,
        )  # fmt: skip
        versions = {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}
        self._write(
            Metrics(backbone=settings.backbone, classes=photos.classes, data=data, versions=versions, by_hand=by_hand)
        )

    def take_up(self, settings: Settings, photos: PhotoSet) -> None:
        """Refuses anything but the run that began here. Only a refit may be added, since it changes no stage."""
        saved = self.settings()
        adds_refit = settings.refit and not saved.refit
        self.check_same(settings.model_copy(update={"refit": False}) if adds_refit else settings, photos)
        if adds_refit:
            self.update(finished=False)
            write_file(self.path / "settings.ini", render(saved.model_copy(update={"refit": True})))

    def check_same(self, settings: Settings | None, photos: PhotoSet) -> None:
        """Names what has changed since the run began."""
        changes = self.settings().differences(settings) if settings else []
        if not changes and self.metrics().data.fingerprint != photos.fingerprint():
            before, now = ({(p.sha256, p.label): p.path for p in s.photos} for s in (self.photos(), photos))
            for what, keys, paths in (
                ("new or changed", now.keys() - before, now),
                ("gone", before.keys() - now, before),
            ):
                if keys:
                    first = min(paths[key] for key in keys)
                    changes.append(f'{counted(len(keys), "photo")} {what}, such as "{first}"')
            changes = changes or ["the photos are split otherwise"]
        if changes:
            raise UsageError(
                f'"{self.path}" holds another run: {"; ".join(changes)}. '
                "Choose another folder with --out, or replace it with --overwrite."
            )

    def metrics(self) -> Metrics:
        if not self.exists():
            raise UsageError(f'"{self.path}" is not a run folder: it has no metrics.json.')
        try:
            stored = json.loads(self._metrics.read_bytes())
            if stored["format"] > FORMAT:
                raise FlowersError(
                    f'"{self.path}" has format {stored["format"]}, and this release reads up to {FORMAT}. '
                    "Upgrade flowers_fastai."
                )
            return Metrics.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise FlowersError(f'"{self._metrics}" is damaged, or was written by another program.') from None

    def update(self, **changes: Any) -> None:
        self._write(self.metrics().model_copy(update=changes))

    def _write(self, metrics: Metrics) -> None:
        write_file(self._metrics, metrics.model_dump_json(indent=1))

    def settings(self) -> Settings:
        return make_settings(read_values(self.path / "settings.ini"))

    def write_photos(self, photos: PhotoSet) -> None:
        rows = [(to_cell(printable(str(p.path))), p.sha256, to_cell(p.label), p.split) for p in photos.photos]
        write_file(self.path / "splits.csv", to_csv(("path", "sha256", "label", "split"), rows))

    def photos(self) -> PhotoSet:
        metrics = self.metrics()
        photos = [
            Photo(
                Path(from_cell(row["path"])),
                (from_cell(row["label"]),),
                SPLIT_NAMES[row["split"]],
                sha256=row["sha256"],
            )
            for row in self._rows("splits.csv")
        ]
        return PhotoSet(metrics.data.name, photos, metrics.classes, metrics.data.unreadable, metrics.data.notes)

    def splits_by_hash(self) -> dict[str, Split]:
        """Of this run and the runs that it continued. A photo that was on two sides counts as trained on."""
        rows = [
            (row["sha256"], SPLIT_NAMES[row["split"]])
            for name in ("inherited.csv", "splits.csv")
            for row in self._rows(name)
        ]
        return dict(sorted(rows, key=lambda row: -SPLITS.index(row[1])))

    def _rows(self, name: str) -> list[dict[str, str]]:
        if name == "inherited.csv" and not (self.path / name).exists():
            return []
        return list(csv.DictReader(io.StringIO((self.path / name).read_text(encoding="utf-8-sig"))))

    def write_log(self, stage: str, epochs: Sequence[Epoch]) -> None:
        write_file(self.path / "logs" / f"{stage}.csv", to_csv(Epoch._fields, epochs))
        write_file(self.path / "logs" / stage / "events.out.tfevents.0", to_events(epochs))

    def logs(self) -> dict[str, list[Epoch]]:
        """The epochs of each stage that has begun."""
        paths = {stage: self.path / "logs" / f"{stage}.csv" for stage in STAGES}
        logs = {
            stage: epochs_from_csv(path.read_text(encoding="utf-8")) for stage, path in paths.items() if path.exists()
        }
        return {stage: epochs for stage, epochs in logs.items() if epochs}
