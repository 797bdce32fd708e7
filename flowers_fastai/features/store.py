"""Frozen features on disk, by the photo's content, so that a later run computes only those of new photos."""

from pathlib import Path

import numpy as np

from ..photos.pixel_store import PixelStore
from ..tasks.arrays import Floats


class FeatureStore:
    """A row of numbers for each photo. `form` names everything else that the row depends on.

    Rows lie in the pixel store as one line of pixels, and so share its checksums, its cap and its clearing.
    """

    def __init__(self, form: str, cap_gb: float, kind: type[np.floating] = np.float32) -> None:
        self._form, self._store, self._kind = f"features {form}", PixelStore(cap_gb), np.dtype(kind)

    def has(self, path: Path) -> bool:
        return self._store.has(path, self._form)

    def has_room(self, numbers: int) -> bool:
        return self._store.has_room(numbers * self._kind.itemsize)

    def get(self, path: Path) -> Floats | None:
        stored = self._store.find(path, self._form)
        return None if stored is None else np.frombuffer(stored.data, self._kind, stored.size // self._kind.itemsize)

    def put(self, path: Path, row: Floats) -> None:
        content = row.astype(self._kind).view(np.uint8)
        self._store.put(path, self._form, np.pad(content, (0, -len(content) % 3)).reshape(1, -1, 3))
