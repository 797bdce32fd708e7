"""fastai transforms that open a photo and bring it to the model's size."""

import math
import os
import random
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from fastai.vision.core import PILImage
from fasttransform import Transform
from PIL import Image, ImageEnhance

from ..photos.decoding import open_photo
from ..photos.preprocessing import PAD_GREY, Preprocessing, pad_to_square
from ..settings.fields import AugmentationSettings

_ENHANCERS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)


class OpenPhoto(Transform):
    """Takes the place of `PILImage.create`, which ignores orientation, transparency, depth and colour profiles."""

    input_types = (str, os.PathLike, bytes, Image.Image, np.ndarray)

    def encodes(self, source: Any) -> Any:
        return PILImage(open_photo(source))


class FixedView(Transform):
    """What the model sees of a photo in validation, in the test and after export."""

    split_idx, order = 1, 1

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.preprocessing = preprocessing

    def encodes(self, photo: PILImage) -> Any:
        return PILImage(Image.fromarray(self.preprocessing.crop(photo)))


@dataclass(frozen=True)
class Augmentation:
    flip: str = "horizontal"
    rotation: float = 0.0
    zoom: float = 2.0
    stretch: float = 1.33
    colour: float = 0.0

    @classmethod
    def of(cls, settings: AugmentationSettings) -> Augmentation:
        return cls(settings.flip, settings.rotation, settings.zoom, settings.stretch, settings.colour)


class View(NamedTuple):
    """One draw of an `Augmentation`, in the order in which it is applied."""

    angle: float
    box: tuple[float, float, float, float]
    mirrored: bool
    upside_down: bool
    colours: tuple[float, ...]
    """Factors of brightness, contrast and saturation; empty if they do not vary."""


class RandomView(Transform):
    """A training photo: turned, cropped at random, resized, mirrored and recoloured."""

    split_idx, order = 0, 1

    def __init__(self, preprocessing: Preprocessing, augmentation: Augmentation | None = None) -> None:
        super().__init__()
        self.preprocessing, self.augmentation = preprocessing, augmentation or Augmentation()

    def canvas(self, photo: Image.Image) -> Image.Image:
        """What a view is cut from."""
        return pad_to_square(photo) if self.preprocessing.mode == "whole" else photo

    def draw(self, canvas: tuple[int, int]) -> View:
        vary = self.augmentation
        # A subject off centre must survive the crop, so a whole photo is zoomed a fifth as much.
        zoom = 1 + (vary.zoom - 1) / 5 if self.preprocessing.mode == "whole" else vary.zoom
        return View(
            random.uniform(-vary.rotation, vary.rotation) if vary.rotation else 0.0,
            _random_box(canvas, zoom, vary.stretch),
            vary.flip != "none" and random.random() < 0.5,
            vary.flip == "both" and random.random() < 0.5,
            tuple(random.uniform(1 - vary.colour, 1 + vary.colour) for _ in _ENHANCERS if vary.colour),
        )

    def encodes(self, photo: PILImage) -> Any:
        result = self.canvas(photo)
        view = self.draw(result.size)
        if view.angle:
            result = result.rotate(view.angle, Image.Resampling.BILINEAR, fillcolor=(PAD_GREY,) * 3)
        result = result.resize((self.preprocessing.size,) * 2, self.preprocessing.resample, view.box)
        if view.mirrored:
            result = result.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if view.upside_down:
            result = result.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        for enhancer, factor in zip(_ENHANCERS, view.colours, strict=False):
            result = enhancer(result).enhance(factor)
        return PILImage(result)


def _random_box(size: tuple[int, int], zoom: float, stretch: float) -> tuple[float, float, float, float]:
    width, height = size
    for _ in range(10):
        area, aspect = width * height * random.uniform(zoom**-2, 1), stretch ** random.uniform(-1, 1)
        across, down = math.sqrt(area * aspect), math.sqrt(area / aspect)
        if across <= width and down <= height:
            break
    else:
        across = down = min(size)
    left, top = random.uniform(0, width - across), random.uniform(0, height - down)
    return left, top, min(left + across, width), min(top + down, height)
