"""How a photo becomes a model's input. One value drives the loaders, the pixel store and the ONNX graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from PIL import Image

from .decoding import PhotoSource, Pixels, large_photos_allowed, open_photo

Triple = tuple[float, float, float]
PAD_GREY = 128
_LONGEST_PADDED_SIDE = 8192


@dataclass(frozen=True)
class Preprocessing:
    """A photo is brought to a square of side `resize`, whose centre of side `size` is normalised.

    `mode` says how the square is made:
    - "crop": resize the short side, then crop.
    - "whole" and "border": resize the long side, then pad with grey, or with the colour `mean`.
    - "squish": ignore the aspect.
    - "trim" and "pad": crop, or pad by `padding`, and then resize, as fastai's `Resize` does.
    """

    size: int = 224
    resize: int = 256
    mode: Literal["crop", "whole", "border", "squish", "trim", "pad"] = "crop"
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    mean: Triple = (0.485, 0.456, 0.406)
    std: Triple = (0.229, 0.224, 0.225)
    padding: Literal["reflect", "edge", "constant"] = "reflect"

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Preprocessing:
        """From the JSON that an ONNX file holds."""
        return cls(**{**stored, "mean": tuple(stored["mean"]), "std": tuple(stored["std"])})

    @property
    def resample(self) -> Image.Resampling:
        return Image.Resampling[self.interpolation.upper()]

    @property
    def margin(self) -> int:
        """What the centre crop leaves at the top and the left, rounded as torchvision's CenterCrop does."""
        return round((self.resize - self.size) / 2)

    @property
    def fill(self) -> tuple[int, ...]:
        """The colour around the photo in the modes "whole" and "border"."""
        return tuple(round(255 * mean) if self.mode == "border" else PAD_GREY for mean in self.mean)

    def square(self, source: PhotoSource) -> Pixels:
        """The form to batch: it passes through the ONNX graph's resize unchanged."""
        # Twice the size that is needed keeps JPEG's coarse scaling from showing in the result.
        photo, side = open_photo(source, at_least=2 * self.resize), self.resize
        if self.mode in ("whole", "border"):
            width, height = (max(1, length * side // max(photo.size)) for length in photo.size)
            return np.asarray(pad_to_square(photo.resize((width, height), self.resample), self.fill))
        if self.mode == "crop":
            (left, right), (top, bottom) = (self._centre(length, min(photo.size)) for length in photo.size)
            return np.asarray(photo.resize((side, side), self.resample, (left, top, right, bottom)))
        if self.mode != "squish":
            photo = self._fastai_square(photo)
        return np.asarray(photo.resize((side, side), self.resample))

    def crop(self, source: PhotoSource) -> Pixels:
        """What the network sees, before normalisation."""
        window = slice(self.margin, self.margin + self.size)
        return self.square(source)[window, window]

    def _centre(self, length: int, short: int) -> tuple[float, float]:
        """Where the square lies along one side of the photo, rounded as torchvision's Resize and CenterCrop do."""
        resized = length * self.resize // short
        start = round((resized - self.size) / 2) - self.margin
        return start * length / resized, (start + self.resize) * length / resized

    def _fastai_square(self, photo: Image.Image) -> Image.Image:
        if self.mode == "pad" and max(photo.size) > _LONGEST_PADDED_SIDE:  # Its square would not fit in memory.
            photo = photo.reduce(max(photo.size) // _LONGEST_PADDED_SIDE + 1)
        # Dividing and multiplying again loses a pixel for some sizes, as it does in fastai.
        side = max(1, int((max(photo.size) if self.mode == "pad" else min(photo.size)) / self.resize * self.resize))
        left, top = (int((length - side) / 2) for length in photo.size)
        if self.mode == "trim":
            with large_photos_allowed():
                return photo.crop((left, top, left + side, top + side))
        inside = np.asarray(photo)[:side, :side]
        rows, columns = (
            (-start, side + start - length) for start, length in zip((top, left), inside.shape, strict=False)
        )
        return Image.fromarray(np.pad(inside, (rows, columns, (0, 0)), self.padding))


def pad_to_square(photo: Image.Image, fill: tuple[int, ...] = (PAD_GREY,) * 3) -> Image.Image:
    """The photo in the centre of the smallest square that holds it."""
    side = max(photo.size)
    square = Image.new("RGB", (side, side), fill)
    square.paste(photo, ((side - photo.width) // 2, (side - photo.height) // 2))
    return square
