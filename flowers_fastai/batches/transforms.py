"""fastai transforms that open a photo and bring it to the model's size."""

import math
import os
import random
from dataclasses import dataclass
from typing import Any

import numpy as np
from fastai.vision.core import PILImage
from fasttransform import Transform
from PIL import Image, ImageEnhance

from ..photos import open_photo
from ..preprocessing import PAD_GREY, Preprocessing, pad_to_square
from ..settings import AugmentationSettings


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
    def of(cls, settings: AugmentationSettings) -> "Augmentation":
        return cls(settings.flip, settings.rotation, settings.zoom, settings.stretch, settings.colour)


class RandomView(Transform):
    """A training photo: turned, cropped at random, resized, mirrored and recoloured."""

    split_idx, order = 0, 1

    def __init__(self, preprocessing: Preprocessing, augmentation: Augmentation | None = None) -> None:
        super().__init__()
        self.preprocessing, self.augmentation = preprocessing, augmentation or Augmentation()

    def encodes(self, photo: PILImage) -> Any:
        vary, size, view = self.augmentation, self.preprocessing.size, photo
        keep_whole = self.preprocessing.mode == "whole"
        if keep_whole:
            view = pad_to_square(view)
        if vary.rotation:
            angle = random.uniform(-vary.rotation, vary.rotation)
            view = view.rotate(angle, Image.Resampling.BILINEAR, fillcolor=(PAD_GREY,) * 3)
        # A subject off centre must survive the crop, so a whole photo is zoomed a fifth as much.
        box = _random_box(view.size, 1 + (vary.zoom - 1) / 5 if keep_whole else vary.zoom, vary.stretch)
        view = view.resize((size, size), self.preprocessing.resample, box)
        if vary.flip != "none" and random.random() < 0.5:
            view = view.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if vary.flip == "both" and random.random() < 0.5:
            view = view.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        if vary.colour:
            for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
                view = enhancer(view).enhance(random.uniform(1 - vary.colour, 1 + vary.colour))
        return PILImage(view)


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
