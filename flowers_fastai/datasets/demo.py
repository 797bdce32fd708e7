"""A small synthetic set of drawn flowers, so that every stage can be tried without a download of photos."""

import colorsys
import io
import math
import random
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFilter

from ..photos.cache import CacheFolder, cache_dir
from ..support.parallel import thread_map
from .photo_set import Photo, PhotoSet, Split

NAME = "synthetic-demo"
_SIDE = 400
_PER_CLASS: dict[Split, int] = {"train": 20, "valid": 12, "test": 16}


class Species(NamedTuple):
    petals: int
    width: float
    pointed: bool
    hue: float


# Colours overlap, so only the number and the shape of the petals tell neighbours apart.
SPECIES = {
    "warm round four": Species(4, 0.30, False, 0.04),
    "warm round five": Species(5, 0.28, False, 0.06),
    "warm pointed five": Species(5, 0.28, True, 0.04),
    "warm pointed seven": Species(7, 0.22, True, 0.06),
    "cool round six": Species(6, 0.22, False, 0.76),
    "cool round nine": Species(9, 0.17, False, 0.78),
    "cool pointed six": Species(6, 0.22, True, 0.78),
    "cool pointed twelve": Species(12, 0.15, True, 0.76),
}


def demo_photos() -> PhotoSet:
    """Draws the set into the cache, unless it is there."""
    photos = [
        Photo(cache_dir("demo") / split / name / f"{number:02d}.jpg", (name,), split)
        for split, count in _PER_CLASS.items()
        for name in SPECIES
        for number in range(count)
    ]
    list(thread_map(_write, photos))
    return PhotoSet.of(NAME, photos, ["These pictures are synthetic: the figures say nothing about real photos."])


def _write(photo: Photo) -> None:
    encoded = io.BytesIO()
    draw_flower(SPECIES[photo.label], f"{photo.split} {photo.label} {photo.path.stem}").save(
        encoded, "JPEG", quality=90
    )
    if not photo.path.exists() or photo.path.read_bytes() != encoded.getvalue():
        with CacheFolder(cache_dir("demo")).writing(photo.path.relative_to(cache_dir("demo")).as_posix()) as file:
            file.write(encoded.getvalue())


def draw_flower(species: Species, seed: str) -> Image.Image:
    """A picture of 200 pixels a side. The same seed gives the same picture."""
    between = random.Random(seed).uniform

    def colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
        return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue % 1, saturation, value))

    picture = Image.new("RGB", (_SIDE // 4,) * 2, colour(between(0.1, 0.45), between(0.3, 0.7), between(0.2, 0.6)))
    draw = ImageDraw.Draw(picture)
    for _ in range(30):
        leaf = colour(between(0.12, 0.42), between(0.3, 0.9), between(0.15, 0.7))
        draw.circle((between(0, picture.width), between(0, picture.height)), between(3, 14), leaf)
    picture = picture.filter(ImageFilter.GaussianBlur(between(0.3, 1.5))).resize((_SIDE, _SIDE))

    draw = ImageDraw.Draw(picture)
    x, y, radius = _SIDE * between(0.4, 0.6), _SIDE * between(0.4, 0.6), _SIDE * between(0.24, 0.42)
    hue, saturation, turn, tilt = species.hue + between(-0.1, 0.1), between(0.3, 1), between(0, 7), between(0.7, 1)
    draw.line((x, y, x + between(-80, 80), _SIDE), colour(0.3, 0.8, 0.4), 8)
    for petal in range(species.petals):
        angle = turn + math.tau * petal / species.petals + between(-0.08, 0.08)
        length, width = radius * between(0.88, 1.08), radius * species.width * between(0.85, 1.15)
        outline = []
        for step in range(32):
            along, across = (1 - math.cos(math.tau * step / 32)) / 2, math.sin(math.tau * step / 32)
            across *= width * (1.6 * (1 - along) ** 0.7 if species.pointed else 1)
            dx = along * length * math.cos(angle) - across * math.sin(angle)
            dy = along * length * math.sin(angle) + across * math.cos(angle)
            outline.append((x + dx, y + dy * tilt))
        draw.polygon(outline, colour(hue, saturation, between(0.8, 1)), colour(hue, saturation, 0.55))
    draw.circle((x, y), radius * between(0.1, 0.2), colour(between(0.08, 0.17), 0.9, between(0.4, 1)))
    return picture.reduce(2)
