"""Dropout whose CPU masks come from raw random bits: torch draws each element separately."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


def dropout(values: Tensor, rate: float) -> Tensor:
    """As `F.dropout`, with the rate rounded to 1/65,536. torch's seed decides the mask."""
    if values.is_cuda or rate == 0:
        return nn.functional.dropout(values, rate)
    source = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = source.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
    kept = torch.from_numpy((draws >= round(rate * _LEVELS)).view(np.uint8)).view(values.shape)
    # The scale stays a Python number: rounding it to bf16 would bias every activation.
    return values * kept.to(values.dtype) * (1 / (1 - rate))


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


def use_fast_dropout(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, Dropout(module.p))
