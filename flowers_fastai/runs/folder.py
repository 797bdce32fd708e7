"""A run's files: where each lies, and reading and writing it."""

import json
import platform
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..datasets.photo_set import SPLITS, PhotoSet
from ..datasets.scan import typical_shape
from ..datasets.seen import SeenPhotos
from ..photos.pixel_store import PixelStore
from ..settings.checking import make_settings
from ..settings.fields import Settings
from ..settings.ini_file import read_values, render
from ..support.errors import FlowersError, UsageError
from ..support.files import write_file
from ..support.terminal import say
from ..tasks.choosing import make_task
from . import format_1
from .manifest import Manifest
from .records import FORMAT, DataRecord, Metrics
from .tables import photos_from_csv, photos_to_csv, splits_from_csv

_LIBRARIES = ("flowers_fastai", "torch", "torchvision", "fastai", "timm", "optuna", "onnx", "onnxruntime")
_RESUME = ".resume.safetensors"


class RunFolder:
    """Reads metrics.json and the manifest once, and keeps them up to date as it writes. `reload` reads them again."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.onnx, self.report, self.study = self.path / "model.onnx", self.path / "report.html", self.path / "study.db"
        self.metrics_file, self.settings_file = self.path / "metrics.json", self.path / "settings.ini"
        self.splits_file, self.seen_file = self.path / "splits.csv", self.path / "seen.bin"
        self.classes_file, self.answers_file = self.path / "classes.json", self.path / "test_answers.csv"

    @classmethod
    def all_under(cls, exports: Path) -> list[RunFolder]:
        """The newest first."""
        found = sorted(exports.glob("*/metrics.json"), key=lambda path: path.stat().st_mtime, reverse=True)
        return [cls(path.parent) for path in found]

    @classmethod
    def holding(cls, model: Path) -> RunFolder | None:
        """The run that a model is, or whose own file it is."""
        if model.is_dir():
            return cls(model)
        file = model.absolute()
        folder = cls(file.parent.parent if file.suffix == ".pkl" else file.parent)
        return folder if folder.exists() and file in folder.manifest.files() else None

    def variant(self, *, int8: bool = False, plain: bool = False, portable: bool = False) -> Path:
        forms = [form for form, is_on in (("int8", int8), ("plain", plain), ("portable", portable)) if is_on]
        return self.path / ".".join(["model", *forms, "onnx"])

    def variants(self) -> list[Path]:
        """Every file that is made from model.onnx."""
        plain = [self.variant(int8=int8, plain=True) for int8 in (False, True)]
        portable = [self.variant(int8=int8, portable=True) for int8 in (False, True)]
        return [self.variant(int8=True), *plain, *portable]

    def learner(self, stage: str) -> Path:
        return self.path / "models" / f"{stage}.pkl"

    def weights(self, stage: str) -> Path:
        return self.path / "checkpoints" / f"{stage}.safetensors"

    def log(self, stage: str) -> Path:
        return self.path / "logs" / f"{stage}.csv"

    def events(self, stage: str) -> Path:
        return self.path / "logs" / stage / "events.out.tfevents.0"

    def chart(self, name: str) -> Path:
        return self.path / "charts" / f"{name}.png"

    def resume_point(self, fit: str) -> ResumePoint:
        return ResumePoint(self.manifest, self.path / "checkpoints" / f"{fit}{_RESUME}")

    def resume_points(self) -> list[Path]:
        return [file for file in self.manifest.files() if file.name.endswith(_RESUME)]

    def drop_resume_points(self, keep: str = "") -> None:
        self.manifest.remove(file for file in self.resume_points() if file != self.resume_point(keep).path)

    def claim_study(self) -> Path:
        """The SQLite file, which others write, with its journal and its lock."""
        self.manifest.claim(*(Path(f"{self.study}{suffix}") for suffix in ("", "-journal", ".lock")))
        return self.study

    def exists(self) -> bool:
        return self.metrics_file.is_file()

    def reload(self) -> None:
        for name in ("metrics", "manifest"):
            vars(self).pop(name, None)

    @cached_property
    def manifest(self) -> Manifest:
        manifest = Manifest(self.path)
        if not manifest.exists:
            with suppress(FlowersError):
                if "flowers_fastai" in self.metrics.versions:
                    manifest.checksums = dict.fromkeys(format_1.own_files(self.path))
        return manifest

    def verified(self, file: Path) -> Path:
        """The file, if it is as it was written."""
        if not self.manifest.is_intact(file):
            raise FlowersError(f'"{file}" is missing or damaged. Restore it from a copy, or train with --overwrite.')
        return file

    @cached_property
    def metrics(self) -> Metrics:
        if not self.exists():
            raise UsageError(f'"{self.path}" is not a run folder: it has no metrics.json.')
        try:
            stored = json.loads(self.metrics_file.read_bytes())
            if stored["format"] > FORMAT:
                raise FlowersError(
                    f'"{self.path}" has format {stored["format"]}, and this release reads up to {FORMAT}. '
                    "Upgrade flowers_fastai."
                )
            return Metrics.model_validate(format_1.upgraded(stored) if stored["format"] == 1 else stored)
        except ValueError, KeyError, TypeError:
            raise FlowersError(f'"{self.metrics_file}" is damaged, or was written by another program.') from None

    def update(self, **changes: Any) -> None:
        """Changes fields of metrics.json."""
        self._write_metrics(self.metrics.model_copy(update={"format": FORMAT, **changes}))

    def _write_metrics(self, metrics: Metrics) -> None:
        self.manifest.claim(self.metrics_file)
        write_file(self.metrics_file, metrics.model_dump_json(indent=1))
        self.metrics = metrics

    def create(self, settings: Settings, photos: PhotoSet, seen: SeenPhotos, by_hand: bool = False) -> None:
        """Begins a run where there is none. metrics.json comes last, so a half-made folder is not a run."""
        self.write_settings(settings)
        self.write_photos(photos)
        self.manifest.write(self.seen_file, seen.to_bytes())
        short_side, oblong_share = typical_shape(photos)
        data = DataRecord(
            name=photos.name, fingerprint=photos.fingerprint(), unreadable=photos.unreadable, notes=photos.notes,
            counts={split: photos.counts(split) for split in SPLITS}, reading=photos.reading, caveat=photos.caveat,
            short_side=short_side, oblong_share=oblong_share,
            folds=len(set(photos.folds)) or None, chosen_as_hard=photos.chosen_as_hard,
            photos={split: len(photos.split(split)) for split in SPLITS}, unlabelled=len(photos.unlabelled),
        )  # fmt: skip
        metrics = Metrics(
            backbone=settings.backbone, classes=photos.classes, multi_label=photos.multi_label, data=data,
            metric=make_task(photos.classes, photos.multi_label, settings.balance).metric, by_hand=by_hand,
            max_mb=settings.max_mb,
            versions={"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
        )  # fmt: skip
        self._write_metrics(metrics)

    def settings(self) -> Settings:
        """As the run was trained, on the machine that trained it."""
        return make_settings(read_values(self.settings_file))

    def write_settings(self, settings: Settings) -> None:
        self.manifest.write(self.settings_file, render(settings))

    def photos(self) -> PhotoSet:
        """The run's photos, where they were when it last trained."""
        metrics, data = self.metrics, self.metrics.data
        with suppress(OSError, ValueError):
            rows = photos_from_csv(self.splits_file.read_bytes())
            photos = PhotoSet(data.name, rows, metrics.classes, data.unreadable, data.notes, metrics.multi_label)
            if photos.fingerprint() == data.fingerprint:
                return photos
        raise FlowersError(
            f'"{self.splits_file}" is missing, damaged, or was changed by another program. '
            "Run the training command again, which restores it and trains nothing anew."
        )

    def write_photos(self, photos: PhotoSet) -> None:
        self.manifest.write(self.splits_file, photos_to_csv(photos))

    def seen_photos(self, store: PixelStore) -> SeenPhotos:
        """The photos of this run and of the runs that it continued."""
        inherited = self.path / "inherited.csv"
        try:
            if self.metrics.began_in_format > 1:
                return SeenPhotos.from_bytes(self.verified(self.seen_file).read_bytes())
            earlier = SeenPhotos.from_hashes(splits_from_csv(inherited.read_bytes())) if inherited.exists() else None
        except ValueError:
            damaged = self.seen_file if self.metrics.began_in_format > 1 else inherited
            raise FlowersError(f'"{damaged}" is damaged, so the run cannot tell what it trained on.') from None
        return SeenPhotos.of(self.photos(), store, earlier)


@dataclass(frozen=True)
class ResumePoint:
    """The file that a fit goes on from."""

    manifest: Manifest
    path: Path

    def is_usable(self) -> bool:
        if self.manifest.is_intact(self.path):
            return True
        if self.path.exists():
            say(f'"{self.path}" is damaged, so that fit begins again.')
        return False

    def write(self, content: bytes) -> None:
        self.manifest.write(self.path, content)
