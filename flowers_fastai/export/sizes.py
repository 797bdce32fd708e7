"""How large a model's smallest export is, known before it is trained."""

from functools import cache

from torch import nn

from ..backbones.build import build_network
from ..backbones.network import Network
from ..settings.fields import ModelSettings
from .small_weights import FEWEST_WEIGHTS

_GRAPH_BYTES = 300_000
_BYTES_A_CLASS = 100  # Its name, its calibration and its threshold.
_BYTES_A_CHANNEL = 6  # Its scale and its zero point.


def smallest_mb(network: Network, classes: int, known_photos: int) -> float:
    """An upper bound, with 8-bit weights and a bank of that many photos' features at two depths."""
    width, size = network.fc.in_features, _GRAPH_BYTES
    for module in (layer.module for layer in network.layers() if layer.module is not network.fc):
        for weight in module.parameters(recurse=False):
            is_rounded = isinstance(module, nn.Linear | nn.Conv2d) and weight.ndim > 1
            is_rounded &= weight.numel() >= FEWEST_WEIGHTS
            size += weight.numel() + _BYTES_A_CHANNEL * len(weight) if is_rounded else 4 * weight.numel()
    size += sum(buffer.nbytes for buffer in network.buffers())
    size += classes * (width + _BYTES_A_CLASS) + 2 * known_photos * (width + _BYTES_A_CHANNEL)
    return size / 1e6


@cache
def shape_of_backbone(backbone: str, image_size: int | None) -> Network:
    """Without its pretrained weights, so nothing is downloaded."""
    return build_network(ModelSettings(backbone=backbone, image_size=image_size, weights="random"), classes=2)
