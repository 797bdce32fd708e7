"""Why this answer: hides each part of the photo in turn and sees how far the score falls.

It asks only for answers, so it holds for any architecture and any form of the model.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, product

import numpy as np
from PIL import Image

from ..photos.decoding import PhotoSource, Pixels, open_photo
from ..tasks.arrays import Floats

GRID = 7
RAMP = ((20, 10, 70), (200, 40, 60), (255, 230, 60))
"""The colours of no evidence, of some, and of the most."""
_WINDOW = 2
_LONG_SIDE, _SHORT_SIDE = 640, 4 * GRID  # A strip of a photo still needs pixels in each cell.


@dataclass(frozen=True)
class Heatmap:
    photo: Image.Image
    label: str
    values: Floats
    """For each cell of a grid over the photo, the fall in the label's log-odds when it is hidden."""

    def overlay(self) -> Image.Image:
        """The photo, dimmed where it did not matter and glowing where it did."""
        scaled = (np.maximum(self.values, 0) / max(float(self.values.max()), 1e-9)).astype(np.float32)
        heat = np.asarray(Image.fromarray(scaled).resize(self.photo.size, Image.Resampling.BICUBIC)).clip(0, 1)
        glow = np.stack([np.interp(heat, (0, 0.5, 1), channel) for channel in zip(*RAMP, strict=True)], axis=-1)
        return Image.blend(self.photo, Image.fromarray(glow.astype(np.uint8)), 0.5)


def occlusion_map(source: PhotoSource, evidence: Callable[[Iterable[Pixels]], tuple[str, Floats]]) -> Heatmap:
    """`evidence` is given the whole photo and then its hidden forms, and returns a label with its log-odds in each."""
    photo = open_photo(source, at_least=_LONG_SIDE)
    scale = min(1, max(_LONG_SIDE / max(photo.size), _SHORT_SIDE / min(photo.size)))
    photo = photo.resize((round(photo.width * scale), round(photo.height * scale)), reducing_gap=2)
    pixels = np.asarray(photo)
    corners = list(product(range(GRID - _WINDOW + 1), repeat=2))
    label, log_odds = evidence(chain([pixels], (hide(pixels, row, column, _WINDOW) for row, column in corners)))
    falls, covers = np.zeros((GRID, GRID)), np.zeros((GRID, GRID))
    for (row, column), hidden in zip(corners, log_odds[1:], strict=True):
        falls[row : row + _WINDOW, column : column + _WINDOW] += log_odds[0] - hidden
        covers[row : row + _WINDOW, column : column + _WINDOW] += 1
    return Heatmap(photo, label, falls / covers)


def hide(pixels: Pixels, row: int, column: int, cells: int) -> Pixels:
    """A copy with a square of grid cells in plain grey."""
    (height, width), hidden = pixels.shape[:2], pixels.copy()
    rows = slice(row * height // GRID, (row + cells) * height // GRID)
    hidden[rows, column * width // GRID : (column + cells) * width // GRID] = 128
    return hidden
