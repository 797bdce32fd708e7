"""Recognises sets that mark objects with boxes or masks, in order to say so."""

import re

from ...support.errors import FlowersError
from .listing import MASKS, SIDECARS, TABLES, Listing

_LOOKED_AT = 20
_EDGE_BYTES = 1 << 16
_FORMATS = {
    "YOLO": (".txt", rb"\A\d+( +[01](\.[\de-]+)?){4,}\s*(\n|\Z)"),
    "Pascal VOC": (".xml", rb"<bndbox>"),
    "COCO": (".json", rb'"(bbox|segmentation)"\s*:'),
    "a labelling tool": (".json", rb'"(shapes|rectanglelabels|polygonlabels|coordinates)"\s*:'),
}


def refuse_detection_set(listing: Listing) -> None:
    """Raises a FlowersError if the folder holds boxes in a known format."""
    files = listing.of_kind(SIDECARS) + listing.of_kind(TABLES)
    for name, (suffix, mark) in _FORMATS.items():
        for path in [path for path in files if path.suffix.lower() == suffix and path.is_file()][:_LOOKED_AT]:
            with path.open("rb") as file:
                start = file.read(_EDGE_BYTES)
                # COCO lists every photo before the first box.
                file.seek(max(len(start), path.stat().st_size - _EDGE_BYTES))
                content = start + file.read()
            if re.search(mark, content):
                raise FlowersError(
                    f'"{listing.name}" is an object detection set: "{listing.relative(path)}" has boxes in the format '
                    f"of {name}. A classifier needs labels for whole photos. Export the set for classification, or "
                    "give a table of photos and labels."
                )


def mention_masks(listing: Listing) -> str:
    """A sentence on the masks that lie beside the photos, or nothing."""
    return " Its masks are for segmentation, and are not labels." if listing.of_kind(MASKS) else ""
