"""Lists without labels, such as "train.txt" and "test.txt", that divide the photos of class folders."""

from dataclasses import replace

from .names import quoted
from .photo_index import PhotoIndex
from .reading import Reading
from .table import Table


def split_by_lists(reading: Reading, tables: list[Table], index: PhotoIndex) -> Reading:
    """Gives each photo the split of the list that names it, unless the folders gave splits."""
    lists = [table for table in tables if table.split and len(table.header) == 1]
    if not lists or any(photo.split for photo in reading.photos):
        return reading
    splits = {path: table.split for table in lists for path in table.photos(index)}
    return replace(
        reading,
        photos=[replace(photo, split=splits.get(photo.path)) for photo in reading.photos],
        sentences=[*reading.sentences, f"Splits: from the lists {quoted(table.sheet.origin for table in lists)}."],
        tables=[table.sheet.file for table in lists if table.sheet.file],
    )
