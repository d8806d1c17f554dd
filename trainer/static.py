"""Training passes of a few fixed sizes, which can be compiled and replayed as CUDA graphs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from kshot.data_pipeline.batches import Packed
from kshot.trainer.hardware import to_device

_SIZES_PER_DOUBLING = 8
_FINEST = 64


def token_budget(tokens: int) -> int:
    """At most an eighth more, for all but small batches."""
    grain = max(_FINEST, (1 << tokens.bit_length() - 1) // _SIZES_PER_DOUBLING)
    return -(-tokens // grain) * grain


@dataclass(frozen=True)
class Offsets:
    """Where each sequence starts in a row that filler sequences bring up to its budget."""

    starts: Tensor
    longest: int
    dtype: torch.dtype

    @classmethod
    def of(cls, packed: Packed, device: torch.device, dtype: torch.dtype) -> Self:
        # The number of sequences is a size too, and varies with a step's negatives.
        tokens, fillers = len(packed.ids), token_budget(2 * len(packed)) - len(packed)
        ends = np.linspace(tokens, token_budget(tokens), fillers + 1)
        starts = np.concatenate([packed.starts, ends]).astype(np.int32)
        longest = max(_FINEST, 1 << int(packed.lengths.max() - 1).bit_length())
        return cls(to_device(starts, device), longest, dtype)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, heads: int, rate: float) -> Tensor:
        """Takes and gives [tokens, width]."""
        by_head = [each.unflatten(-1, (heads, -1)) for each in (query, key, value)]
        if query.is_cuda and query.dtype != torch.float32:
            # The kernel behind torch's `varlen_attn`, which does not pass dropout on.
            sizes = self.starts, self.starts, self.longest, self.longest
            output = torch.ops.aten._flash_attention_forward(*by_head, *sizes, rate, False, False)
            return torch.flatten(output[0], 1)
        owners = (torch.arange(len(query), device=query.device)[:, None] >= self.starts).sum(1)
        queries, keys, values = (each.transpose(0, 1) for each in by_head)
        mask = owners[:, None] == owners
        context = nn.functional.scaled_dot_product_attention(queries, keys, values, mask, rate)
        return context.transpose(0, 1).flatten(1)


def compiled(
    layers: Callable[[Tensor, Offsets], Tensor], device: torch.device
) -> Callable[[Tensor, Packed, torch.dtype], Tensor]:
    """`layers` takes the states and how to attend. It is compiled once for each size."""
    mode = "reduce-overhead" if device.type == "cuda" else None
    graph = torch.compile(layers, fullgraph=True, dynamic=False, mode=mode)

    def run(states: Tensor, packed: Packed, dtype: torch.dtype) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        filled = nn.functional.pad(states, (0, 0, 0, token_budget(len(states)) - len(states)))
        with torch._dynamo.config.patch(recompile_limit=128):
            return graph(filled, Offsets.of(packed, device, dtype))[: len(states)]

    return run
