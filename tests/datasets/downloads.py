"""Lays out small data sets and reads them."""

import re
import zlib
from pathlib import Path

import pytest
from helpers import noise

from flowers_fastai.datasets.sources import find_photos
from flowers_fastai.settings.fields import DataSettings
from flowers_fastai.support.errors import FlowersError


def expand(pattern):
    """Expands braces as a shell does: "{a,b}/1" gives "a/1" and "b/1"."""
    match = re.search(r"\{(.*?)\}", pattern)
    if not match:
        return [pattern]
    return [name for choice in match[1].split(",") for name in expand(pattern.replace(match[0], choice, 1))]


def make(*patterns):
    """Draws another picture for each name."""
    for pattern in patterns:
        for name in expand(str(pattern)):
            noise(name, seed=zlib.crc32(name.encode()), size=(8, 8))


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes("\n".join(lines).encode())


def read(data, **settings):
    return find_photos(data, DataSettings(**settings))


def found(data, **settings):
    return [(photo.path.name, photo.label, photo.split) for photo in read(data, **settings).photos]


def labels(data, **settings):
    return [photo.labels for photo in read(data, **settings).photos]


def refusal(data, **settings):
    with pytest.raises(FlowersError) as error:
        read(data, **settings)
    return str(error.value)
