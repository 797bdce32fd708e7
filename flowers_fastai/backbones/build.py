"""Builds a `Network` from a backbone's name."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from ..hardware.devices import CPU, own_randomness, seed_generators
from ..settings.fields import ModelSettings
from ..support.errors import UsageError
from .catalogue import RESNET50, find_backbone, preprocessing_for
from .families import ADAPTERS, Parts, children, torchvision_resnet50
from .network import Network, holders
from .weights import pretrained_model


def build_network(settings: ModelSettings, classes: int, seed: int = 0) -> Network:
    """The pretrained backbone under a fresh head, on the CPU."""
    with own_randomness(), torch.no_grad():
        seed_generators(seed, CPU)
        return _build(settings, classes)


def remarks_on(backbone: str, network: Network) -> list[str]:
    """What a user should know before training on it."""
    remarks, found = [], find_backbone(backbone)
    if not found.is_permissive:
        remarks.append(f"The licence of {backbone} is {found.licence}. Check that it allows what you will do.")
    if not network.can_split:
        remarks.append(f"{backbone} cannot be split into blocks, so it fine-tunes on the plain path, which is slower.")
    return remarks


def _build(settings: ModelSettings, classes: int) -> Network:
    model, size = pretrained_model(settings), preprocessing_for(settings).size
    model.reset_classifier(0)
    sample = torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    try:
        features = model(sample)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise UsageError(f"{settings.backbone} cannot take photos of {size} pixels: {error}") from None
    is_resnet50 = find_backbone(settings.backbone).architecture == RESNET50
    parts = (torchvision_resnet50 if is_resnet50 else ADAPTERS.get(type(model), children))(model)
    network = Network(parts if _agrees(model, parts, sample, features) else {"body": model}, features.shape[1], classes)
    network.group_starts = _group_starts(network.eval(), sample)
    return network


def _agrees(model: Any, parts: Parts, sample: Tensor, features: Tensor) -> bool:
    sequence = nn.Sequential(*parts.values()).eval()
    with suppress(Exception):  # Parts that are not a sequence fail in any number of ways.
        result = sequence(sample)
        whole = len(list(sequence.parameters())) == len(list(model.parameters()))
        return whole and result.shape == features.shape and torch.allclose(result, features, rtol=1e-3, atol=1e-5)
    return False


def _group_starts(network: Network, x: Tensor) -> tuple[int, int]:
    """layer3 and layer4 are the last two resolutions; in a transformer, the last two sixths of its blocks."""
    starts: dict[tuple[int, ...], list[int]] = {}
    count = 0
    for block in network.sequence:
        x, layers = block(x), len(holders(block))
        if x.ndim > 2 and layers and not (x.ndim == 4 and x.shape[2] == 1 and (1, 1) not in starts and layers < 3):
            starts.setdefault(tuple(x.shape[2:]), []).append(count)
        count += layers
    stages = list(starts.values())
    if len(stages) >= 3:
        return stages[-2][0], stages[-1][0]
    if len(stages) == 1 and len(stages[0]) >= 5:
        blocks = stages[0][1:-1]  # Less the embedding and the last norm.
        step = max(1, len(blocks) // 6)
        return blocks[-2 * step], blocks[-step]
    return count * 3 // 5, count * 4 // 5
