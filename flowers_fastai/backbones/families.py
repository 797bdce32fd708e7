"""Each family of models as a sequence of named parts that ends in a feature vector."""

import copy
from collections.abc import Callable
from typing import Any

from timm.models.vision_transformer import VisionTransformer, global_pool_nlc
from torch import Tensor, nn
from torchvision.models import resnet50

Parts = dict[str, nn.Module]


def children(model: Any) -> Parts:
    """Most convolutional models simply run their children in order."""
    return {name: part for name, part in model.named_children() if not isinstance(part, nn.Identity)}


def torchvision_resnet50(model: Any) -> Parts:
    """The course's model is torchvision's own class. timm names its weights alike."""
    twin = resnet50().eval()
    twin.fc = nn.Identity()
    twin.load_state_dict(model.state_dict())
    return {**children(twin), "flatten": nn.Flatten()}


class Embedding(nn.Module):
    """A vision transformer up to its first block."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.stem = copy.copy(model)
        self.stem._modules = {**model._modules, **{name: nn.Identity() for name in ("blocks", "norm", "fc_norm")}}

    def forward(self, pixels: Tensor) -> Any:
        return self.stem.forward_features(pixels)


class TokenPool(nn.Module):
    def __init__(self, kind: str, prefix_tokens: int) -> None:
        super().__init__()
        self.kind, self.prefix_tokens = kind, prefix_tokens

    def forward(self, tokens: Tensor) -> Any:
        return global_pool_nlc(tokens, self.kind, self.prefix_tokens)


def vision_transformer(model: Any) -> Parts:
    pool = TokenPool(model.global_pool, model.num_prefix_tokens)
    return {
        "embedding": Embedding(model),
        "blocks": model.blocks,
        "norm": model.norm,
        "pool": pool,
        "fc_norm": model.fc_norm,
    }


ADAPTERS: dict[type, Callable[[Any], Parts]] = {VisionTransformer: vision_transformer}
