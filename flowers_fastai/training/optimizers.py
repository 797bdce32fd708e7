"""fastai optimisers that spread a slice over the groups that train, with a fused Adam."""

from typing import Any

import numpy as np
import torch
from fastai import optimizer as fastai_optimizer
from torch.optim.adam import adam


class GroupOptimizer(fastai_optimizer.Optimizer):
    def set_hyper(self, name: str, value: Any) -> None:
        # fastai spreads a slice over frozen groups too, which would give layer3 4.6e-5.
        if isinstance(value, slice) and value.start:
            moving = [i for i, group in enumerate(self.param_lists) if any(p.requires_grad for p in group)]
            rates = dict(zip(reversed(moving), np.geomspace(value.stop, value.start, len(moving)), strict=True))
            value = [float(f"{rates.get(i, value.start):.12g}") for i in range(len(self.param_lists))]
        super().set_hyper(name, value)

    def zero_grad(self) -> None:
        # A gradient of zeros would keep a parameter decaying after it is frozen again.
        for group in self.param_lists:
            for parameter in group:
                parameter.grad = None


class TorchAdam(GroupOptimizer):
    """fastai's interface to torch's Adam, which can update all weights in one fused kernel."""

    def __init__(self, params: Any, lr: Any, decouple_wd: bool, fused: bool) -> None:
        super().__init__(params, [], lr=lr, mom=0.9, sqr_mom=0.99, eps=1e-8, wd=0.0)
        self.decouple_wd, self.fused = decouple_wd, fused

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        for group, hypers in zip(self.param_lists, self.hypers, strict=True):
            for decays in (True, False):
                moving = [p for p in group if p.grad is not None and self.state[p].get("do_wd", True) == decays]
                if not moving:
                    continue
                states = [self._state_of(parameter) for parameter in moving]
                adam(
                    moving,
                    [_laid_out_as(p, p.grad) for p in moving],
                    [state["grad_avg"] for state in states],
                    [state["sqr_avg"] for state in states],
                    [],
                    [state["step"] for state in states],
                    fused=self.fused,
                    amsgrad=False,
                    maximize=False,
                    decoupled_weight_decay=self.decouple_wd,
                    lr=float(hypers["lr"]),
                    beta1=float(hypers["mom"]),
                    beta2=hypers["sqr_mom"],
                    eps=hypers["eps"],
                    weight_decay=hypers["wd"] if decays else 0.0,
                )

    def _state_of(self, parameter: torch.Tensor) -> Any:
        state = self.state[parameter]
        state["step"] = torch.as_tensor(state.get("step", 0), dtype=torch.float32, device=parameter.device)
        for name in ("grad_avg", "sqr_avg"):
            state[name] = _laid_out_as(parameter, state[name]) if name in state else torch.zeros_like(parameter)
        return state


def _laid_out_as(parameter: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """The fused kernel walks raw memory, and silently mixes elements up when layouts differ."""
    same = other.stride() == parameter.stride() and other.device == parameter.device
    return other if same else torch.empty_like(parameter).copy_(other)


def make_optimizer(params: Any, lr: Any, name: str = "adamw", fused: bool = True) -> GroupOptimizer:
    """The Learner's `opt_func`."""
    if name in ("adam", "adamw"):
        return TorchAdam(params, lr, decouple_wd=name == "adamw", fused=fused)
    # fastai's RMSProp has no bias correction, so with its usual 0.99 the first steps are ten times too long.
    plain = (
        fastai_optimizer.SGD(params, 0, mom=0.9) if name == "sgd" else fastai_optimizer.RMSProp(params, 0, sqr_mom=0.9)
    )
    return GroupOptimizer(params, plain.cbs, **{**plain.hypers[0], "lr": lr})
