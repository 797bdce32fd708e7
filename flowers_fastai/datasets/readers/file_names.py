"""Labels in file names, such as "beagle_12.jpg"."""

import re
from collections import Counter

from ...photos.finding import PHOTO
from ...settings.fields import DataSettings
from ...support.errors import FlowersError, UsageError
from ..photo_set import Photo
from .cells import read_cells
from .listing import Listing
from .names import quoted
from .reading import Reading, split_by_folders

_COMMON_PATTERNS = (r"^(\D+?)[ ._(-]*\d", r"\d[ ._-]+(\D+)\.\w+$", r"^([^_]+)_", r"_([^_]+)\.\w+$")
_CAMERA_PREFIXES = frozenset(
    {"img", "dsc", "dscn", "dscf", "pxl", "p", "image", "photo", "screenshot", "train", "test"}
)


def read_file_names(listing: Listing, pattern: str, settings: DataSettings) -> Reading:
    """Labels each photo with the pattern's first group. A pattern with a slash sees the path, others the name."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--label-pattern '{pattern}' is not a regular expression: {error}.") from None
    if not expression.groups:
        raise UsageError(f"--label-pattern '{pattern}' has no group. Put parentheses around the label's part.")
    paths = listing.photos_to_label() or listing.of_kind(PHOTO)
    texts = {path: listing.relative(path) if "/" in pattern else path.name for path in paths}
    matches = {path: expression.search(text) for path, text in texts.items()}
    cells = {path: match[1] for path, match in matches.items() if match and match[1]}
    if not cells:
        raise FlowersError(
            f"--label-pattern '{pattern}' matches none of the photos in \"{listing.name}\", which have names such as "
            f"{quoted(list(texts.values())[:2])}.{suggest_pattern(listing)}"
        )
    found = read_cells(list(cells.values()), bool(settings.multi_label), "The file names")
    photos = [Photo(path, labels) for path, labels in zip(cells, found.labels, strict=True) if labels is not None]
    sentences = [f"Labels: from the photos' names, by the pattern '{pattern}'.", *found.sentences]
    return split_by_folders(Reading(photos, sentences, found.multi_label), listing.root)


def suggest_pattern(listing: Listing) -> str:
    """A sentence with a pattern that sorts the photos into plausible classes, or nothing."""
    names = [path.name for path in listing.of_kind(PHOTO)]
    for pattern in _COMMON_PATTERNS:
        counts = Counter(match[1] for name in names if (match := re.search(pattern, name)))
        is_plausible = 2 <= len(counts) <= counts.total() / 2 and counts.total() >= len(names) / 3
        if is_plausible and not _CAMERA_PREFIXES.issuperset(label.casefold() for label in counts):
            classes = quoted(sorted(counts), 4)
            return f" The file names seem to hold the labels: --label-pattern '{pattern}' gives {classes}."
    return ""
