"""Each family of models as a sequence of named parts that ends in a feature vector."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from timm.layers.attention import Attention
from timm.models.vision_transformer import Block, VisionTransformer, global_pool_nlc
from torch import Tensor, nn
from torchvision.models import resnet50

Parts = dict[str, nn.Module]
_EXTRAS = ("q_norm", "k_norm", "norm", "gate", "drop_path1", "drop_path2")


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


class ClassTokenBlock(Block):
    """A last block whose head reads only the class token. The other tokens then need only their keys and values."""

    def forward(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        attention: Any = self.attn
        qkv = attention.qkv
        # An export keeps the plain layer, which can be quantised. A hook or an adapter on it has to be called.
        may_regroup = self.training and type(qkv) is nn.Linear and qkv.bias is not None and not qkv._forward_hooks
        attended = (_attend_regrouped if may_regroup else _attend)(attention, self.norm1(x))
        token: Tensor = x[:, :1] + self.ls1(attention.proj(attended.flatten(1)[:, None]))
        return token + self.ls2(self.mlp(self.norm2(token)))  # type: ignore[no-any-return]


def _attend(attention: Any, tokens: Tensor) -> Tensor:
    heads, size = attention.num_heads, attention.head_dim
    query, key, value = attention.qkv(tokens).unflatten(2, (3, heads, size)).permute(2, 0, 3, 1, 4).unbind(0)
    return nn.functional.scaled_dot_product_attention(query[:, :, :1], key, value)


def _attend_regrouped(attention: Any, tokens: Tensor) -> Tensor:
    """The same with a tenth of the arithmetic: the one query, and the tokens' mean, pass through the weights."""
    to_query, to_key, to_value = attention.qkv.weight.unflatten(0, (3, attention.num_heads, -1))
    # The keys' bias adds the same to every score, which the softmax ignores.
    query_bias, _, value_bias = attention.qkv.bias.unflatten(0, (3, attention.num_heads, -1))
    query = (torch.einsum("nd,hsd->nhs", tokens[:, 0], to_query) + query_bias) * attention.scale
    shares = (torch.einsum("nhs,hsd->nhd", query, to_key) @ tokens.mT).softmax(dim=-1)
    attended: Tensor = torch.einsum("nhd,hsd->nhs", shares @ tokens, to_value) + value_bias
    return attended


def _last_block(model: Any) -> nn.Module:
    """With the same weights under the same names. Blocks with further parts stay as they are."""
    block = model.blocks[-1]
    extras = (getattr(part, name, None) for part in (block, getattr(block, "attn", None)) for name in _EXTRAS)
    is_plain = type(block) is Block and type(block.attn) is Attention
    if model.global_pool == "token" and is_plain and all(part is None or type(part) is nn.Identity for part in extras):
        block = copy.copy(block)
        block.__class__ = ClassTokenBlock
    return block  # type: ignore[no-any-return]


def vision_transformer(model: Any) -> Parts:
    """timm's VisionTransformer, whose embedding and pooling are not modules of their own."""
    pool = TokenPool(model.global_pool, model.num_prefix_tokens)
    return {
        "embedding": Embedding(model),
        "blocks": nn.Sequential(*model.blocks[:-1], _last_block(model)),
        "norm": model.norm,
        "pool": pool,
        "fc_norm": model.fc_norm,
    }


ADAPTERS: dict[type, Callable[[Any], Parts]] = {VisionTransformer: vision_transformer}
