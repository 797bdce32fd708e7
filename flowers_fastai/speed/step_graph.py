"""Replays a training step's forward and backward passes as CUDA graphs, where launching kernels is the main cost.

The loss, the callbacks and the optimiser stay outside: inside, a step would ignore its schedule.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..backbones.network import Network
from ..hardware.devices import arithmetic

Forward = Callable[..., Tensor]


def has_graphs(device: torch.device) -> bool:
    """Whether a step can be captured there."""
    return device.type == "cuda"


def capture(forward: Forward, samples: tuple[Tensor, ...]) -> Forward | None:
    """None for a model that waits for the GPU in its forward pass, which no graph can hold."""
    with torch.cuda.device(samples[0].device), warnings.catch_warnings(action="ignore"):
        before = torch.cuda.get_sync_debug_mode()
        try:
            torch.cuda.set_sync_debug_mode("error")
            forward(*samples)
        except RuntimeError:
            return None
        finally:
            torch.cuda.set_sync_debug_mode(before)
        graphed: Any = torch.cuda.make_graphed_callables(forward, samples, allow_unused_input=True)
    return graphed  # type: ignore[no-any-return]


class StepGraph:
    """For one state of a network, and the shape of the first batch that it is given."""

    def __init__(self, network: Network, entry_block: int, precision: str) -> None:
        self._network, self._entry_block, self._precision = network, entry_block, precision
        self._moving = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self._shape: torch.Size | None = None
        self._graph: Forward | None = None
        self.state = (
            entry_block,
            precision,
            [(module.training, getattr(module, "p", None)) for module in network.modules()],
            [(tensor.data_ptr(), tensor.requires_grad) for tensor in (*network.parameters(), *network.buffers())],
        )
        """All that a captured graph has fixed."""

    def logits(self, x: Tensor) -> Tensor | None:
        """None if this batch has to take the ordinary way."""
        if self._shape is None:
            self._shape, self._graph = x.shape, self._capture(x)
        # Gradients that are being accumulated may lie in the graph's own memory, which a replay overwrites.
        if not self._graph or x.shape != self._shape or any(w.grad is not None for w in self._moving.values()):
            return None
        return self._graph(x, *self._moving.values()).clone()

    def _capture(self, x: Tensor) -> Forward | None:
        def forward(x: Tensor, *weights: Tensor) -> Tensor:
            with arithmetic(x.device, self._precision):
                stand_ins = dict(zip(self._moving, weights, strict=True))
                logits: Tensor = torch.func.functional_call(self._network, stand_ins, (x, self._entry_block))
            return logits

        # The same memory, without the autograd nodes that tie the weights to the default stream.
        aliases = [weight.detach().requires_grad_() for weight in self._moving.values()]
        statistics = [buffer.clone() for buffer in self._network.buffers()]
        try:
            return capture(forward, (x.clone(), *aliases))
        finally:
            for buffer, before in zip(self._network.buffers(), statistics, strict=True):
                buffer.copy_(before)  # The warm-up has moved BatchNorm's.
