"""Attention as two matrix products, for a CPU in bf16, where torch's fused kernel takes over twice as long."""

from typing import Any

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

_MOST_TOKENS = 600  # The products hold a score for each pair of tokens, which the fused kernel never does.


class FastAttention(TorchFunctionMode):
    """While entered, reroutes attention that has no mask or dropout. The model is untouched, and so is its export."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_attention = func is scaled_dot_product_attention and len(args) == 3 and args[1].shape[-2] <= _MOST_TOKENS
        if is_attention and not any(isinstance(option, Tensor) or option for option in kwargs.values()):
            return _attend(*args)
        return func(*args, **kwargs)


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    scores: Tensor = (query * query.shape[-1] ** -0.5) @ key.transpose(-2, -1)
    return scores.softmax(dim=-1) @ value
