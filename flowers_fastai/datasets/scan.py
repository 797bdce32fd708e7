"""Reads every photo once before training: its hash, whether it decodes, and what it duplicates."""

from dataclasses import dataclass, replace

import numpy as np

from ..photos.pixel_store import PixelStore, content_hash
from ..support.errors import FlowersError, PhotoError
from ..support.parallel import thread_map
from .duplicates import SIDE, equal_pairs, similar_pairs, thumbnail
from .photo_set import Photo, PhotoSet, printable


@dataclass(frozen=True)
class Scan:
    """The readable photos. Pairs are positions among them."""

    readable: PhotoSet
    copies: list[tuple[int, int]]
    similar: list[tuple[int, int]]


def scan(found: PhotoSet, store: PixelStore) -> Scan:
    def read(photo: Photo) -> tuple[Photo, np.ndarray] | str:
        try:
            return replace(photo, sha256=content_hash(photo.path)), store.get(photo.path, "thumbnail", thumbnail)
        except PhotoError as error:
            return str(error)

    photos: list[Photo] = []
    unreadable, thumbnails = {}, np.empty((len(found.photos), SIDE, SIDE, 3), np.uint8)
    for photo, result in zip(found.photos, thread_map(read, found.photos), strict=True):
        if isinstance(result, str):
            unreadable[printable(str(photo.path))] = result
        else:
            thumbnails[len(photos)] = result[1]
            photos.append(result[0])
    if not photos:
        path, cause = next(iter(unreadable.items()))
        raise FlowersError(f'None of the photos in "{found.name}" can be read. "{path}": {cause}.')
    emptied = {photo.label for photo in found.photos} - {photo.label for photo in photos}
    classes = [name for name in found.classes if name not in emptied]
    copies = equal_pairs(photo.sha256 for photo in photos)
    distinct = np.setdiff1d(np.arange(len(photos)), [copy for _, copy in copies])
    similar = [(int(distinct[a]), int(distinct[b])) for a, b in similar_pairs(thumbnails[distinct])]
    return Scan(replace(found, photos=photos, classes=classes, unreadable=unreadable), copies, similar)
