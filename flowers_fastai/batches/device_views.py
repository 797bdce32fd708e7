"""`RandomView` for a whole batch at once, from photos that stay on the GPU."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from ..hardware.devices import send
from ..hardware.memory import memory_budget
from ..photos.decoding import Pixels
from ..photos.preprocessing import PAD_GREY
from ..support.parallel import thread_map
from .tensor_store import TensorStore
from .transforms import RandomView, View

_BUDGET_SHARE = 0.25
_OVERSAMPLING = 2  # grid_sample does not antialias, so it samples finer and the result is averaged.
_MOST_OVERSAMPLING = 4  # A deeper zoom needs more pixels, as far as the GPU's memory allows.


class DeviceViews:
    """Holds each photo squeezed into a square, which the sampling undoes. Those without room are sent each time."""

    def __init__(
        self, transform: RandomView, read: Callable[[Sequence[int]], Iterable[Pixels]], count: int, device: torch.device
    ) -> None:
        self._transform, self._read, self._device = transform, read, device
        self._oversampling = min(max(_OVERSAMPLING, math.ceil(transform.augmentation.zoom)), _MOST_OVERSAMPLING)
        self._side = self._oversampling * transform.preprocessing.size
        example = torch.empty(1, self._side, self._side, 3, dtype=torch.uint8, device=device)
        room = int(_BUDGET_SHARE * memory_budget(device)) // example.nbytes
        self._squares = TensorStore(example, max(1, min(count, room)))
        self._sizes: dict[int, tuple[int, int]] = {}

    def batch(self, indices: Sequence[int], drawing: Callable[[int], AbstractContextManager[None]]) -> Tensor:
        """uint8, [N, 3, size, size]. `drawing(index)` sets the random state in which that photo's view is drawn."""
        squares, views = self._squares.fetch(indices, self._send), []
        for index in indices:
            with drawing(index):
                views.append(self._transform.draw(self._sizes[index]))
        matrices = self._tensor([_sampling(view, self._sizes[i]) for view, i in zip(views, indices, strict=True)])
        grid = functional.affine_grid(matrices, [len(views), 3, self._side, self._side], align_corners=False)
        outside = "zeros" if self._transform.augmentation.rotation else "border"
        centred = squares.permute(0, 3, 1, 2).float() - PAD_GREY
        sampled = functional.grid_sample(centred, grid, padding_mode=outside, align_corners=False)
        pixels = functional.avg_pool2d(sampled, self._oversampling) + PAD_GREY
        if self._transform.augmentation.colour:
            pixels = _recolour(pixels, self._tensor([view.colours for view in views]))
        return pixels.round().to(torch.uint8)

    def _send(self, indices: list[int]) -> Tensor:
        def squeeze(pixels: Pixels) -> tuple[tuple[int, int], Pixels]:
            photo = self._transform.canvas(Image.fromarray(pixels))
            return photo.size, np.asarray(photo.resize((self._side, self._side), Image.Resampling.BICUBIC))

        sizes, squares = zip(*thread_map(squeeze, self._read(indices)), strict=True)
        self._sizes.update(zip(indices, sizes, strict=True))
        batch = send(torch.from_numpy(np.stack(squares)), self._device)
        self._squares.put(indices, batch)
        return batch

    def _tensor(self, values: Sequence[object]) -> Tensor:
        return send(torch.tensor(values, dtype=torch.float32), self._device)


def _sampling(view: View, size: tuple[int, int]) -> list[list[float]]:
    """From a place in the view to its place in the photo, both from -1 to 1."""
    (width, height), (left, top, right, bottom) = size, view.box
    across, down = (right - left) * (-1) ** view.mirrored, (bottom - top) * (-1) ** view.upside_down
    x, y = left + right - width, top + bottom - height
    cos, sin = math.cos(math.radians(view.angle)), math.sin(math.radians(view.angle))
    return [
        [cos * across / width, -sin * down / width, (cos * x - sin * y) / width],
        [sin * across / height, cos * down / height, (sin * x + cos * y) / height],
    ]


def _recolour(pixels: Tensor, factors: Tensor) -> Tensor:
    """As Pillow's enhancers: away from black, then from the mean grey, then from each pixel's grey."""
    brightness, contrast, saturation = factors.T[..., None, None, None]
    pixels = (pixels * brightness).clamp(0, 255)
    pixels = torch.lerp(_grey(pixels).mean(dim=(2, 3), keepdim=True), pixels, contrast).clamp(0, 255)
    return torch.lerp(_grey(pixels), pixels, saturation).clamp(0, 255)


def _grey(pixels: Tensor) -> Tensor:
    return 0.299 * pixels[:, :1] + 0.587 * pixels[:, 1:2] + 0.114 * pixels[:, 2:]
