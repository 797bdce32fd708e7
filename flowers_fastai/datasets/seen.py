"""What a run remembers of its photos, so that a later run or evaluation knows them without their files."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..photos.pixel_store import PixelStore
from .photo_set import SPLITS, Photo, PhotoSet, Split
from .scan import read_contents
from .similar.duplicates import has_similar
from .similar.signatures import SIGNATURE, Signatures

_HEADER = b"seen photos 1\n"
_RECORD = np.dtype([("sha256", "V32"), ("split", "u1"), ("signature", f"V{SIGNATURE.itemsize}")])
_NO_HASH, _NO_SIGNATURE = "0" * 64, bytes(SIGNATURE.itemsize)


class _Seen(NamedTuple):
    sha256: str
    split: Split
    signature: bytes


class Recognised(NamedTuple):
    """Where earlier runs had a photo."""

    itself: Split | None = None
    """The side of the photo with the same bytes or pixels."""
    similar: Split | None = None
    """The side of a near-duplicate, which may be the photo itself. Training wins, and then validation."""


class SeenPhotos:
    """The photos of a run and of its ancestors: each one's SHA-256, split and a 32-pixel signature, but no path.

    >>> seen = SeenPhotos.of(photos, store)
    >>> SeenPhotos.from_bytes(seen.to_bytes()).splits_of(other_photos, store)
    ['train', None, 'test']
    """

    def __init__(self, photos: Iterable[_Seen] = ()) -> None:
        distinct = set(photos)
        self._photos = sorted(distinct)
        self._sides: dict[str | bytes, set[Split]] = defaultdict(set)
        for photo in distinct:
            if photo.sha256 != _NO_HASH:
                self._sides[photo.sha256].add(photo.split)
            if photo.signature != _NO_SIGNATURE:
                self._sides[photo.signature].add(photo.split)

    @classmethod
    def of(cls, photos: PhotoSet, store: PixelStore, earlier: SeenPhotos | None = None) -> SeenPhotos:
        """Remembers the photos that have a split, and all that `earlier` does.

        A photo whose file is missing or unreadable is remembered by its SHA-256 alone. One whose file has changed is
        remembered by its old SHA-256 and the present file's signature.
        """
        contents = read_contents(photos.photos, store)
        seen = [
            _Seen(photo.sha256 or present or _NO_HASH, photo.split, signature.tobytes())
            for photo, present, signature in zip(photos.photos, contents.hashes, contents.signatures, strict=True)
            if photo.split
        ]
        return cls(seen + (earlier._photos if earlier else []))

    @classmethod
    def from_hashes(cls, splits: Mapping[str, Split]) -> SeenPhotos:
        """Remembers photos of which only the SHA-256, in hex, and the split are known."""
        return cls(_Seen(sha256, split, _NO_SIGNATURE) for sha256, split in splits.items())

    def to_bytes(self) -> bytes:
        """About 1 KB a photo, and the same for the same photos in any order."""
        rows = [(bytes.fromhex(photo.sha256), SPLITS.index(photo.split), photo.signature) for photo in self._photos]
        # Neighbouring pixels are alike, so their differences compress better than they do.
        steps = np.diff(np.array(rows, _RECORD).view(np.uint8), prepend=np.uint8(0))
        return _HEADER + zlib.compress(steps.tobytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> SeenPhotos:
        """Reads what `to_bytes` gave. Raises ValueError if it is damaged."""
        if not content.startswith(_HEADER):
            raise ValueError("not a record of seen photos, or one of a later version")
        try:
            steps = np.frombuffer(zlib.decompress(content[len(_HEADER) :]), np.uint8)
            rows: list[Any] = steps.cumsum(dtype=np.uint8).view(_RECORD).tolist()
            return cls(_Seen(sha256.hex(), SPLITS[split], signature) for sha256, split, signature in rows)
        except zlib.error, ValueError, IndexError:
            raise ValueError("the record of seen photos is damaged") from None

    def splits_of(self, photos: Sequence[Photo], store: PixelStore) -> list[Split | None]:
        """For each photo, the side of the seen photo that it is, or else of a seen near-duplicate.

        None for a photo that is new or unreadable. The files are read afresh, so `Photo.sha256` may be empty.
        """
        contents = read_contents(photos, store)
        sides: list[Split | None] = [None] * len(photos)
        for i in contents.readable:
            sides[i] = self._side_of_same(contents.hashes[i], contents.signatures[i].tobytes())
        unknown = [i for i in contents.readable if sides[i] is None]
        for i, side in zip(unknown, self._sides_of_similar(contents.signatures[unknown]), strict=True):
            sides[i] = side
        return sides

    def recognise(self, hashes: Sequence[str], signatures: Signatures) -> list[Recognised]:
        """Where each of some photos that are already read has been, and where its near-duplicates have."""
        same = [self._side_of_same(*photo) for photo in zip(hashes, (s.tobytes() for s in signatures), strict=True)]
        untrained = [i for i, side in enumerate(same) if side != "train"]
        similar = dict(zip(untrained, self._sides_of_similar(signatures[untrained]), strict=True))
        return [Recognised(side, similar.get(i, side)) for i, side in enumerate(same)]

    def _side_of_same(self, sha256: str, signature: bytes) -> Split | None:
        sides = self._sides.get(sha256, set()) | self._sides.get(signature, set())
        # A photo that was on two sides counts as trained on.
        return "train" if len(sides) > 1 else next(iter(sides), None)

    def _sides_of_similar(self, signatures: Signatures) -> list[Split | None]:
        seen: dict[Split | None, list[bytes]] = defaultdict(list)
        for photo in self._photos:
            if photo.signature != _NO_SIGNATURE:
                seen[self._side_of_same(photo.sha256, photo.signature)].append(photo.signature)
        sides: list[Split | None] = [None] * len(signatures)
        for side in SPLITS:
            unmatched = np.flatnonzero([found is None for found in sides])
            for i in unmatched[has_similar(signatures[unmatched], np.frombuffer(b"".join(seen[side]), SIGNATURE))]:
                sides[i] = side
        return sides
