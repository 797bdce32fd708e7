"""A folder per class, with or without train, validation and test folders above."""

from collections.abc import Iterable
from pathlib import Path

from ..support.errors import FlowersError
from ..support.wording import counted
from .photo_set import SPLIT_NAMES, Photo, PhotoSet, clean_label


def read_folders(name: str, root: Path, paths: Iterable[Path]) -> PhotoSet:
    """Labels each of `paths` by where it lies under `root`."""
    places = {path: path.relative_to(root).parts[:-1] for path in paths}
    if not places:
        raise FlowersError(f'"{name}" holds no photos. Put them in a folder per class.')
    # An archive often wraps everything in one more folder.
    while _is_wrapped(set(places.values())):
        places = {path: folders[1:] for path, folders in places.items()}
    tops = {folders[0].lower() for folders in places.values() if folders}
    has_splits = any(SPLIT_NAMES.get(top) == "train" for top in tops) and (
        tops <= set(SPLIT_NAMES) or any(len(f) > 1 and f[0].lower() in SPLIT_NAMES for f in places.values())
    )
    photos, unlabelled = [], []
    for path, folders in places.items():
        split = SPLIT_NAMES.get(folders[0].lower()) if has_splits and folders else None
        if len(folders) > has_splits and (split or not has_splits):
            photos.append(Photo(path, (clean_label(folders[has_splits]),), split))
        else:
            unlabelled.append(path)
    if not photos:
        raise FlowersError(f'The photos in "{name}" have no labels. Put them in a folder per class, or give a table.')
    where = "a split's class folders" if has_splits else "the class folders"
    left_out = f"Left out: {counted(len(unlabelled), 'photo')} outside {where}"
    notes = [f'{left_out}, such as "{unlabelled[0]}".'] if unlabelled else []
    return PhotoSet.of(name, photos, notes)


def _is_wrapped(places: set[tuple[str, ...]]) -> bool:
    tops = {folders[0] for folders in places if folders}
    return len(tops) == 1 and min(tops).lower() not in SPLIT_NAMES and any(len(folders) > 1 for folders in places)
