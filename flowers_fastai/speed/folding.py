"""Folds BatchNorm into the convolution before it, in a copy of a model that only answers."""

import copy
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights


@torch.no_grad()
def fold_batchnorm[Model: nn.Module](model: Model, sample: Tensor) -> Model:
    """A faster model with the same outputs, to rounding. The model itself if folding gains nothing or changes them."""
    if not any(type(module) is nn.BatchNorm2d for module in model.modules()):
        return model
    folded, last, pairs = copy.deepcopy(model), dict[str, object](), dict[nn.Module, nn.Conv2d]()

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            last.update(module=module, output=output)
        elif inputs[0] is last.get("output") and isinstance(convolution := last["module"], nn.Conv2d):
            pairs[module] = convolution

    with ExitStack() as hooks:
        for module in folded.modules():
            if type(module) in (nn.Conv2d, nn.BatchNorm2d):
                hooks.enter_context(module.register_forward_hook(note))
        expected = folded(sample)
    for parent in list(folded.modules()):
        for name, norm in list(parent.named_children()):
            if (conv := pairs.get(norm)) and isinstance(norm, nn.BatchNorm2d) and norm.running_mean is not None:
                statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)  # type: ignore[arg-type]
                setattr(parent, name, nn.Identity())
    # A convolution whose output is used twice cannot be folded, and only the result shows that.
    outputs = zip(folded(sample), expected, strict=True)
    agrees = all(a.shape == b.shape and a.allclose(b, rtol=1e-2, atol=1e-3) for a, b in outputs)
    return folded if agrees else model
