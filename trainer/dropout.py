"""Dropout whose CPU masks come from raw random bits: torch draws each element separately."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


def dropout(values: Tensor, rate: float) -> Tensor:
    """As `F.dropout`, with the rate rounded to 1/65,536. torch's seed decides the mask."""
    if values.is_cuda or rate == 0 or torch.compiler.is_compiling():
        return nn.functional.dropout(values, rate)
    source = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = source.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
    kept = torch.from_numpy((draws >= round(rate * _LEVELS)).view(np.uint8)).view(values.shape)
    dropped: Tensor = _Masked.apply(values, kept.to(values.dtype), 1 / (1 - rate))  # type: ignore[no-untyped-call]
    return dropped


class _Masked(torch.autograd.Function):
    """One pass each way. The scale stays a Python number: in bf16 it would bias every value."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, mask: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(mask)
        ctx.scale = scale
        return torch.addcmul(values.new_zeros(()), values, mask, value=scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        zero = gradient.new_zeros(())
        return torch.addcmul(zero, gradient, *ctx.saved_tensors, value=ctx.scale), None, None


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


def use_fast_dropout(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, Dropout(module.p))
