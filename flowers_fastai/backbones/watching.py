"""Where in a model a photo's features are read, and how they become one vector."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from ..support.errors import FlowersError
from .network import Network


def watched_modules(model: nn.Module) -> list[nn.Module]:
    """Those whose inputs are a photo's features: the last linear layer and, in our networks, layer4.

    Fine-tuning teaches the last features to place every photo in some class. Those before layer4 stay general.
    """
    linear = [module for module in model.modules() if isinstance(module, nn.Linear)]
    if not linear:
        raise FlowersError(
            f"The export needs a model that ends in a linear layer, and {type(model).__name__} has none."
        )
    if isinstance(model, Network) and (middle := middle_block(model)):
        return [linear[-1], model.sequence[middle]]
    return [linear[-1]]


@contextmanager
def watching_features(watched: list[nn.Module]) -> Iterator[list[Tensor]]:
    """Holds, after each forward pass, a feature vector for each photo and each of the `watched_modules`."""
    seen = [torch.empty(0)] * len(watched)

    def keep(depth: int, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen[depth] = pooled(inputs[0])

    with ExitStack() as hooks:
        for depth, module in enumerate(watched):
            hooks.enter_context(module.register_forward_pre_hook(partial(keep, depth)))
        yield seen


def pooled(x: Tensor) -> Tensor:
    """A vector for each photo, from a block's tokens or its map."""
    x = x.float()
    # A class token is a view, which would keep all the batch's tokens alive.
    return x.clone() if x.ndim == 2 else x.mean(dim=(2, 3) if x.ndim == 4 else 1)


def middle_block(model: nn.Module) -> int | None:
    """The block that begins layer4, if the model can be entered there."""
    return model.cut(model.first_layer("layer4")) if isinstance(model, Network) and model.can_split else None
