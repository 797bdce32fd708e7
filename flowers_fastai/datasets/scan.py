"""Reads every photo once before training: its hash, whether it decodes, and what it duplicates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median_low

import numpy as np

from ..photos.decoding import open_photo
from ..photos.pixel_store import PixelStore, content_hash
from ..support.errors import FlowersError, PhotoError
from ..support.parallel import thread_map
from .groups import Pair, equal_pairs
from .photo_set import Photo, PhotoSet, printable
from .similar.duplicates import similar_pairs
from .similar.signatures import SIGNATURE, Signatures, read_signature

_SAMPLE = 25
_OBLONG = 1.1


@dataclass(frozen=True)
class Scan:
    """The readable photos. Pairs are positions among them."""

    readable: PhotoSet
    signatures: Signatures
    copies: list[Pair]
    """Photos with the same bytes."""
    similar: list[Pair]
    """Near-duplicates."""


@dataclass(frozen=True)
class Contents:
    """What the files of some photos hold now, in the photos' order."""

    hashes: list[str]
    """Empty for a file that cannot be opened."""
    signatures: Signatures
    failures: dict[int, str]
    """The cause, by position, for each photo that has no signature."""

    @property
    def readable(self) -> list[int]:
        """The positions of the photos that have a signature."""
        return [position for position in range(len(self.hashes)) if position not in self.failures]


def read_contents(photos: Sequence[Photo], store: PixelStore) -> Contents:
    """Hashes and decodes the photos' files. A file that fails is noted, and stops nothing."""

    def read(photo: Photo) -> tuple[str, Signatures | str]:
        sha256 = ""
        try:
            sha256 = content_hash(photo.path)
            return sha256, read_signature(photo.path, store)
        except PhotoError as error:
            return sha256, str(error)

    contents = Contents([], np.zeros(len(photos), SIGNATURE), {})
    for position, (sha256, result) in enumerate(thread_map(read, photos)):
        contents.hashes.append(sha256)
        if isinstance(result, str):
            contents.failures[position] = result
        else:
            contents.signatures[position] = result[0]
    return contents


def scan(found: PhotoSet, store: PixelStore) -> Scan:
    """Leaves out the photos that cannot be read, gives the others their SHA-256, and finds their duplicates."""
    contents = read_contents(found.photos, store)
    photos = [replace(found.photos[i], sha256=contents.hashes[i]) for i in contents.readable]
    failed = {printable(str(found.photos[i].path)): cause for i, cause in contents.failures.items()}
    if not photos:
        path, cause = next(iter(failed.items()))
        raise FlowersError(f'None of the photos in "{found.name}" can be read. "{path}": {cause}.')
    emptied = _labels(found.photos) - _labels(photos)
    classes = [name for name in found.classes if name not in emptied]
    readable = replace(found, photos=photos, classes=classes, unreadable=found.unreadable | failed)

    signatures = contents.signatures[contents.readable]
    copies = equal_pairs(photo.sha256 for photo in photos)
    # In the order of their hashes, so that what is found does not depend on what the files are called.
    distinct = sorted(set(range(len(photos))) - {copy for _, copy in copies}, key=lambda i: photos[i].sha256)
    similar = [(distinct[a], distinct[b]) for a, b in similar_pairs(signatures[distinct])]
    return Scan(readable, signatures, copies, similar)


def typical_shape(photos: PhotoSet, up_to: int = 256) -> tuple[int, float]:
    """Of a few photos: the median short side, and the share that is not about square.

    Past `up_to` the side is rough, since large photos are decoded smaller.
    """
    sample = photos.photos[:: max(1, len(photos.photos) // _SAMPLE)][:_SAMPLE]
    sizes = list(thread_map(lambda photo: sorted(open_photo(photo.path, at_least=up_to).size), sample))
    return median_low(short for short, _ in sizes), fmean(long > _OBLONG * short for short, long in sizes)


def _labels(photos: list[Photo]) -> set[str]:
    return {label for photo in photos for label in photo.labels}
