"""Convolutions as matrix products, for a CPU in fp32, where arithmetic is nearly all of a step."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_TILE = 4
_POINTS = (0, 1, -1, 2, -0.5)  # Small and spread out, which keeps the rounding near 1e-6.
_MIN_CHANNELS = 128


class FastConvolutions(TorchFunctionMode):
    """While entered, reroutes the convolutions that gain by it. The model is untouched, and so is its export."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # nn.Conv2d gives all seven arguments by position.
        if func is torch.conv2d and len(args) == 7 and (faster := _faster_way(*args)):
            x, weight, bias = args[:3]
            return faster(x, weight) if bias is None else faster(x, weight) + bias[:, None, None]
        return func(*args, **(kwargs or {}))


def _faster_way(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, groups: int
) -> Callable[[Tensor, Tensor], Tensor] | None:
    channels, form = min(weight.shape[:2]), (weight.shape[2:], stride, padding, dilation, groups)
    if x.ndim != 4 or x.dtype != torch.float32 or channels < _MIN_CHANNELS:
        return None
    if form == ((1, 1), (1, 1), (0, 0), (1, 1), 1) and weight.requires_grad and torch.is_grad_enabled():
        return pointwise
    # The photos' transform costs more the larger they are, and the weights' needs pixels enough to repay it.
    repays = 4 * max(x.shape[2:]) <= channels <= x.numel() // x.shape[1]
    return winograd if repays and form == ((3, 3), (1, 1), (1, 1), (1, 1), 1) else None


def pointwise(x: Tensor, weight: Tensor) -> Tensor:
    """A 1x1 convolution. oneDNN's own takes half as long again for the weights' gradient."""
    return (x.movedim(1, 3) @ weight.flatten(1).T).movedim(3, 1)


def winograd(x: Tensor, weight: Tensor) -> Tensor:
    """A padded 3x3 convolution, in 36 products for each tile of 4x4 pixels in place of 144 (Lavin and Gray's way)."""
    photos, channels, height, width = x.shape
    (into_rows, from_rows), (into_columns, from_columns) = _tilings(height), _tilings(width)
    kernels = _kernel_transform() @ _flat(weight).view(len(weight), -1).T.contiguous().view(9, -1)
    # This order of axes makes each step one batched product, with no copy between them.
    y = _each(into_rows, _flat(x).view(photos, height, width, -1).transpose(0, 2).reshape(width, height, -1))
    y = _each(into_columns, y.view(width, 6, -1).transpose(0, 1))
    y = y.view(36, -1, channels) @ kernels.view(36, channels, -1)
    y = _each(from_columns, y.view(6, len(into_columns), -1))
    y = _each(from_rows, y.transpose(0, 1).reshape(width, len(into_rows), -1))
    return y.view(width, height, photos, -1).permute(2, 3, 1, 0).contiguous(memory_format=torch.channels_last)


def _flat(tensor: Tensor) -> Tensor:
    """Free for a tensor in channels_last, and it makes the gradient come back in that layout."""
    return tensor.movedim(1, 3).flatten()


def _each(matrix: Tensor, stack: Tensor) -> Tensor:
    return matrix.expand(len(stack), -1, -1).bmm(stack)


def _evaluation(terms: int) -> Tensor:
    """Takes a polynomial's coefficients to its values at the points and at infinity."""
    return torch.tensor([*([p**n for n in range(terms)] for p in _POINTS), [0] * (terms - 1) + [1]]).double()


def _kernel_transform() -> Tensor:
    return torch.kron(_evaluation(3), _evaluation(3)).float()


@cache
@torch.inference_mode(False)  # Or autograd would refuse the kept tensors later.
def _tilings(length: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the matrix that pads, cuts into tiles and transforms; and the one that leads back."""
    tiles = math.ceil(length / _TILE)
    into, back = torch.zeros(6, tiles, _TILE * tiles + 2), torch.zeros(tiles, _TILE, 6, tiles)
    for tile in range(tiles):
        into[:, tile, _TILE * tile : _TILE * tile + 6] = _evaluation(6).inverse().T
        back[tile, :, :, tile] = _evaluation(_TILE).T
    return into[:, :, 1 : length + 1].reshape(-1, length).contiguous(), back.view(_TILE * tiles, -1)[:length]
