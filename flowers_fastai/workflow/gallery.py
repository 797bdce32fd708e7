"""The frozen features of many photos, read as they are needed through the store that the preset auto shares."""

import random
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..backbones.build import build_network
from ..backbones.catalogue import preprocessing_for
from ..datasets.photo_set import Photo
from ..features.ridge import ridge_inputs
from ..settings.fields import Settings
from ..settings.presets import FULL_SIZE, SMALL_SIZE
from ..support.errors import PhotoError
from ..support.terminal import tracking
from ..tasks.arrays import Floats
from ..training.extractor import Extractor

Progress = Callable[[int, int], object]
"""Is told how many photos of how many have been read."""
_FULL_SIZE_UP_TO = 10_000
_CHUNK, _SMALL_CHUNK = 64, 16


class Seen(NamedTuple):
    """The photos that have been read so far."""

    rows: dict[Path, int]
    inputs: Floats

    def of(self, photos: Iterable[Path]) -> Floats:
        """The photos' rows of `ridge_inputs`."""
        return self.inputs[[self.rows[photo] for photo in photos]]


class Gallery:
    """Safe to share between threads. A photo that cannot be read is noted in `unreadable`, and stops nothing.

    With `in_background`, its owner calls `start_reading`, so no page has to wait for all the photos.
    """

    def __init__(self, photos: Sequence[Path], settings: Settings, in_background: bool = False) -> None:
        self.in_background = in_background
        self.photos = list(dict.fromkeys(photos))
        random.Random(settings.seed).shuffle(self.photos)  # So that the first few stand for all.
        self.unreadable: dict[Path, str] = {}
        self.settings = _with_backbone(settings, len(self.photos))
        self._how = preprocessing_for(self.settings)
        self._extractor = Extractor(build_network(self.settings, 2), self._how, self.settings, stored=True)
        self._features: dict[Path, Floats] = {}
        self._seen = Seen({}, np.zeros((0, 0)))
        self._lock = threading.Lock()
        self._reader: threading.Thread | None = None

    @property
    def count_read(self) -> int:
        """Readable or not."""
        return len(self._features) + len(self.unreadable)

    @property
    def is_reading(self) -> bool:
        """Whether the thread in the background is at work."""
        return bool(self._reader and self._reader.is_alive())

    def read(self, photos: Iterable[Path], progress: Progress | None = None) -> Seen:
        """Makes sure of these photos. Without `progress`, it is shown on the terminal."""
        if missing := self._missing(photos):
            size = _CHUNK if len(missing) > 2 * _CHUNK else _SMALL_CHUNK  # So that a short wait shows progress too.
            with tracking({"read": len(missing) / 30}) as tracker:
                for number, chunk in enumerate(batched(missing, size), 1):
                    self._read(chunk)
                    done = min(number * size, len(missing))
                    if progress:
                        progress(done, len(missing))
                    else:
                        tracker.update("read", done / len(missing), f"{done:,} of {len(missing):,} photos")
        if len(features := self._features) != len(self._seen.rows):
            rows = {photo: row for row, photo in enumerate(features)}
            self._seen = Seen(rows, ridge_inputs(np.stack(list(features.values()))))
        return self._seen

    def start_reading(self) -> None:
        """Goes on with all other photos in a thread, unless it has done so before."""
        if not self._reader:
            self._reader = threading.Thread(target=self._read_the_rest)
            self._reader.start()

    def seems_stored(self) -> bool:
        """Whether an earlier pass has left the features on disk, judged by the photos that it would read last."""
        try:
            return not self._extractor.count_missing([Photo(photo, ()) for photo in self.photos[-2:]])
        except PhotoError:
            return False

    def _read_the_rest(self) -> None:
        for chunk in batched(self._missing(self.photos), _CHUNK):
            if not threading.main_thread().is_alive():
                return
            try:
                self._read(chunk)
            except RuntimeError:  # The decoders' threads cannot start once the program is ending.
                if threading.main_thread().is_alive():
                    raise

    def _missing(self, photos: Iterable[Path]) -> list[Path]:
        return [
            photo for photo in dict.fromkeys(photos) if photo not in self._features and photo not in self.unreadable
        ]

    def _read(self, chunk: tuple[Path, ...]) -> None:
        with self._lock:
            try:
                self._extract(self._missing(chunk))
            except PhotoError:
                for photo in chunk:
                    try:
                        self._how.crop(photo)
                    except PhotoError as error:
                        self.unreadable = self.unreadable | {photo: str(error)}
                self._extract(self._missing(chunk))

    def _extract(self, photos: list[Path]) -> None:
        if photos:
            rows = self._extractor.features([Photo(photo, ()) for photo in photos])[0]
            # A new dictionary, since another thread may be going through the old one.
            self._features = self._features | dict(zip(photos, rows, strict=True))


def _with_backbone(settings: Settings, photos: int) -> Settings:
    """One of the two forms that the heads of the preset auto use, unless the user has named a model."""
    if {"backbone", "weights"} & settings.model_fields_set:
        return settings
    size = settings.image_size or (FULL_SIZE if photos <= _FULL_SIZE_UP_TO else SMALL_SIZE)
    return settings.model_copy(update={"backbone": "dinov2", "image_size": size})
