"""A backbone and a linear head, as a sequence of blocks that can be entered anywhere."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from ..settings.fields import GROUPS
from ..support.errors import UsageError
from ..tasks.calibration import Calibration
from .families import ClassTokenBlock, Parts


class Layer(NamedTuple):
    """A module that holds weights."""

    number: int
    name: str
    module: nn.Module
    group: str

    @property
    def weights(self) -> list[nn.Parameter]:
        return list(self.module.parameters(recurse=False))

    @property
    def trainable(self) -> bool:
        return any(weight.requires_grad for weight in self.weights)


class Network(nn.Module):
    calibration: Calibration | None = None
    """Of the present weights. Loading others voids it."""

    def __init__(self, parts: Parts, width: int, classes: int) -> None:
        super().__init__()
        for name, part in parts.items():
            self.add_module(f"{name}_" if name in ("dropout", "fc") or hasattr(self, name) else name, part)
        self.dropout = nn.Dropout(0.0)
        self.fc = nn.Linear(width, classes)
        self.reset_head()
        self.group_starts = (0, 0)
        """How many layers lie before layer3, and before layer4."""
        self.update_batchnorm = True

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        self.calibration = None
        return super().load_state_dict(state_dict, strict, assign)

    def reset_head(self) -> None:
        """Starts near zero: few photos cannot train torch's random start out of every direction."""
        self.fc.reset_parameters()
        self.scale_head(0.1)

    @torch.no_grad()
    def scale_head(self, factor: float) -> None:
        for weight in self.fc.parameters():
            weight.mul_(factor)

    @property
    def parts(self) -> list[nn.Module]:
        return list(self.children())[:-2]

    @property
    def sequence(self) -> list[nn.Module]:
        """The backbone's blocks, in order."""
        return [block for part in self.parts for block in _blocks(part)]

    @property
    def can_split(self) -> bool:
        return len(self.sequence) > 1

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        features = self.run_blocks(x, start)
        # In half precision, close logits would tie.
        with torch.autocast(features.device.type, enabled=False):
            logits: Tensor = self.fc(self.dropout(features.float()))
        return logits

    def run_blocks(self, x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        return _run(self.parts, x, start, len(self.sequence) if stop is None else stop)

    def layers(self) -> list[Layer]:
        found = holders(self)
        return [
            Layer(i + 1, name, module, "head" if module is self.fc else GROUPS[sum(i >= s for s in self.group_starts)])
            for i, (name, module) in enumerate(found)
        ]

    def first_layer(self, place: str | int) -> int:
        """The number of a group's first layer. A number stands for itself; -N is the backbone's Nth from last."""
        count = len(self.layers())
        if place in GROUPS:
            return (0, *self.group_starts, count - 1)[GROUPS.index(str(place))] + 1
        if not str(place).removeprefix("-").isdigit() or not 0 < abs(int(place)) < count:
            raise UsageError(
                f'Cannot unfreeze from "{place}": this backbone has the groups {", ".join(GROUPS[:-1])} '
                f"and the layers 1 to {count - 1}. `flowers layers` lists them."
            )
        return int(place) % count

    @property
    def last_block_layer(self) -> int:
        """The number of the first layer in a transformer's `ClassTokenBlock`."""
        block = next(block for block in self.sequence if isinstance(block, ClassTokenBlock))
        return next(layer.number for layer in self.layers() if layer.module in set(block.modules()))

    def cut(self, first_layer: int | None = None) -> int:
        """How many blocks lie before the first trainable weight, or before the given layer."""
        layers = self.layers()
        moving = {layer.module for layer in layers if (layer.number >= first_layer if first_layer else layer.trainable)}
        blocks = self.sequence
        return next((i for i, block in enumerate(blocks) if moving.intersection(block.modules())), len(blocks))

    def train(self, mode: bool = True) -> Self:
        """What is frozen stays in evaluation mode, or BatchNorm's statistics would move."""
        super().train(mode)
        if mode:
            for module in (*self.sequence[: self.cut()], *(layer.module for layer in self.layers())):
                is_frozen = not any(weight.requires_grad for weight in module.parameters())
                if is_frozen or (isinstance(module, nn.BatchNorm2d) and not self.update_batchnorm):
                    module.eval()
        return self

    @property
    def has_batchnorm(self) -> bool:
        return any(isinstance(module, nn.BatchNorm2d) for module in self.modules())

    @property
    def head_rate(self) -> float:
        """What suits a head on the frozen backbone. Features that end in a LayerNorm need far smaller weights."""
        return 3e-3 if self.has_batchnorm else 5e-4

    @property
    def rate_share(self) -> float:
        """The share of the head's rate that suits the backbone. BatchNorm absorbs large steps; other models forget."""
        return 1.0 if self.has_batchnorm else 0.03


def holders(module: nn.Module) -> list[tuple[str, nn.Module]]:
    """The modules that hold weights themselves, with their names."""
    return [(name, part) for name, part in module.named_modules() if any(True for _ in part.parameters(recurse=False))]


def parameter_groups(network: Network) -> list[list[nn.Parameter]]:
    """The Learner's splitter."""
    layers = network.layers()
    return [[weight for layer in layers if layer.group == group for weight in layer.weights] for group in GROUPS]


def _blocks(part: nn.Module) -> list[nn.Module]:
    return [block for child in part for block in _blocks(child)] if type(part) is nn.Sequential else [part]


def _run(parts: Iterable[nn.Module], x: Tensor, start: int, stop: int) -> Tensor:
    for part in parts:
        length = len(_blocks(part))
        if start <= 0 and length <= stop:
            x = part(x)  # Called whole, so that hooks on it fire.
        elif start < length and stop > 0:
            x = _run(part.children(), x, start, stop)
        start, stop = start - length, stop - length
    return x
