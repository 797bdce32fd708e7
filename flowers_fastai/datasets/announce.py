"""Tells the user how the data was read."""

from ..support.terminal import say
from .description import describe
from .photo_set import PhotoSet

_LISTED = 20


def announce_data(photos: PhotoSet) -> None:
    """Prints the splits, where the labels came from, and all that was left out."""
    say(f"Data    {photos.name}")
    unreadable = [f'Left out "{path}": {cause}' for path, cause in photos.unreadable.items()]
    if len(unreadable) > _LISTED:
        unreadable[_LISTED:] = [f"and {len(unreadable) - _LISTED:,} more, which `flowers audit` lists."]
    for line in (*describe(photos), *unreadable, *photos.notes):
        say(f"        {line}")
