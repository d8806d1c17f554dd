"""Inference on a CPU with bf16, where oneDNN is a fifth faster on weights in its own layout.

Training gains nothing from it: laying the weights out anew at each step costs what it saves.
"""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from kshot.trainer.hardware import cpu_has_bf16, current_device
from kshot.trainer.memory import reusing_memory

_USUAL_ROWS = 1024
_Cache = MutableMapping[nn.Module, tuple[Tensor, Tensor | None]]
_of_frozen_layers: _Cache = WeakKeyDictionary()
_for_now: ContextVar[_Cache] = ContextVar("packed weights")


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if _for_now.get(None) is None or not _computes_in_bf16():
            return super().forward(input)
        packed = _for_now.get() if self.weight.requires_grad else _of_frozen_layers
        if self not in packed:
            weight = torch.ops.mkldnn._reorder_linear_weight(self.weight.bfloat16(), _USUAL_ROWS)
            packed[self] = weight, None if self.bias is None else self.bias.bfloat16()
        multiply = torch.ops.mkldnn._linear_pointwise
        output: Tensor = multiply(input.bfloat16(), *packed[self], "none", [], "")
        return output


def _computes_in_bf16() -> bool:
    return torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16


def use_fast_linears(layers: nn.Module) -> None:
    if cpu_has_bf16():
        for module in layers.modules():
            if type(module) is nn.Linear:
                module.__class__ = Linear


@contextmanager
def constant_weights() -> Iterator[None]:
    """For many passes without gradients: weights are cast, and laid out, only once."""
    token = _for_now.set({})
    try:
        # Autocast keeps its own 16-bit copies until the outermost context closes.
        with (
            torch.no_grad(),
            torch.autocast(current_device().type, enabled=False),
            reusing_memory(),
        ):
            yield
    finally:
        _for_now.reset(token)
