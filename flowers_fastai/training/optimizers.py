"""fastai optimisers that leave frozen groups alone, with a fused Adam."""

from typing import Any

import torch
from fastai import optimizer as fastai_optimizer
from torch.optim.adam import adam


class GroupOptimizer(fastai_optimizer.Optimizer):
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
        for group in self.param_groups:
            with_gradient = [p for p in group["params"] if p.grad is not None]
            for decays in (True, False):
                moving = [p for p in with_gradient if self.state[p].get("do_wd", True) == decays]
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
                    lr=float(group["lr"]),
                    beta1=float(group["mom"]),
                    beta2=group["sqr_mom"],
                    eps=group["eps"],
                    weight_decay=group["wd"] if decays else 0.0,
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
    return GroupOptimizer(params, plain.cbs, **{**fastai_optimizer.get_hypers(plain)[0], "lr": lr})
