"""How a photo becomes a model's input. One value drives the loaders, the pixel store and the ONNX graph."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from .decoding import PhotoSource, Pixels, open_photo

Triple = tuple[float, float, float]
PAD_GREY = 128


@dataclass(frozen=True)
class Preprocessing:
    """A photo is brought to a square of side `resize`, whose centre of side `size` is normalised.

    The square comes from resizing the short side and cropping ("crop"), resizing the long side and
    padding ("whole"), ignoring the aspect ("squish"), or cropping and then resizing ("trim", as fastai does).
    """

    size: int = 224
    resize: int = 256
    mode: Literal["crop", "whole", "squish", "trim"] = "crop"
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    mean: Triple = (0.485, 0.456, 0.406)
    std: Triple = (0.229, 0.224, 0.225)

    @property
    def resample(self) -> Image.Resampling:
        return Image.Resampling[self.interpolation.upper()]

    @property
    def margin(self) -> int:
        return (self.resize - self.size) // 2

    def square(self, source: PhotoSource) -> Pixels:
        """The form to batch: it passes through the ONNX graph's resize unchanged."""
        # Twice the size that is needed keeps JPEG's coarse scaling from showing in the result.
        photo, side = open_photo(source, at_least=2 * self.resize), self.resize
        width, height = photo.size
        if self.mode == "squish":
            return np.asarray(photo.resize((side, side), self.resample))
        if self.mode == "whole":
            fitted = [max(1, length * side // max(width, height)) for length in photo.size]
            return np.asarray(pad_to_square(photo.resize((fitted[0], fitted[1]), self.resample)))
        short = min(width, height)
        if self.mode == "trim":
            left, top = (width - short) // 2, (height - short) // 2
            return np.asarray(photo.crop((left, top, left + short, top + short)).resize((side, side), self.resample))
        (left_edge, right_edge), (top_edge, bottom_edge) = (self._centre(length, short) for length in photo.size)
        return np.asarray(photo.resize((side, side), self.resample, (left_edge, top_edge, right_edge, bottom_edge)))

    def _centre(self, length: int, short: int) -> tuple[float, float]:
        """Where the square lies along one side of the photo, rounded as torchvision's Resize and CenterCrop do."""
        resized = length * self.resize // short
        start = round((resized - self.size) / 2) - self.margin
        return start * length / resized, (start + self.resize) * length / resized

    def crop(self, source: PhotoSource) -> Pixels:
        """What the network sees, before normalisation."""
        window = slice(self.margin, self.margin + self.size)
        return self.square(source)[window, window]


def pad_to_square(photo: Image.Image) -> Image.Image:
    side = max(photo.size)
    square = Image.new("RGB", (side, side), (PAD_GREY,) * 3)
    square.paste(photo, ((side - photo.width) // 2, (side - photo.height) // 2))
    return square
