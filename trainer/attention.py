"""Self-attention over one row of many sequences.

Only here is anything padded: sequences of similar length form a group, padded to its longest.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from kshot.data_pipeline.batches import Packed
from kshot.trainer.dropout import dropout
from kshot.trainer.hardware import to_device

# A group takes sequences down to this share of its longest. Fewer groups suit a GPU's launches.
_SHORTEST_IN_GROUP = {"cpu": 0.75, "cuda": 0.5}


@dataclass(frozen=True)
class Groups:
    """How tokens map to the slots of the padded groups, worked out once for all layers."""

    token_of_slot: Tensor
    slot_of_token: Tensor
    positions: Tensor
    key_biases: list[Tensor]
    """For each group, [sequences, 1, 1, length]: 0 at tokens and minus infinity at padding."""

    @classmethod
    def of(cls, packed: Packed, device: torch.device, dtype: torch.dtype) -> Self:
        waiting, starts = np.argsort(-packed.lengths, kind="stable"), packed.starts
        tokens, masks = [], []
        while len(waiting):
            lengths = packed.lengths[waiting]
            size = np.count_nonzero(lengths >= lengths[0] * _SHORTEST_IN_GROUP[device.type])
            places = np.arange(lengths[0])
            masks.append(places < lengths[:size, None])
            tokens.append(starts[waiting[:size], None] + places * masks[-1])
            waiting = waiting[size:]
        token_of_slot = np.concatenate(tokens, axis=None)
        real_slots = np.flatnonzero(np.concatenate(masks, axis=None))
        slot_of_token = np.empty_like(packed.ids)
        slot_of_token[token_of_slot[real_slots]] = real_slots
        biases = [np.where(mask, 0, -np.inf)[:, None, None] for mask in masks]
        return cls(
            to_device(token_of_slot, device),
            to_device(slot_of_token, device),
            to_device(packed.positions, device),
            [to_device(bias, device).to(dtype) for bias in biases],
        )

    @property
    def longest(self) -> int:
        return self.key_biases[0].shape[-1]

    @property
    def dtype(self) -> torch.dtype:
        return self.key_biases[0].dtype

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        heads: int,
        rate: float,
        by_place: Tensor | None = None,
    ) -> Tensor:
        """Takes and gives [tokens, width]. `rate` is that of dropout.

        `by_place` is added to the scores: [..., longest, longest], for a query's and a key's place.
        """
        biases = self.key_biases
        if by_place is not None:
            by_place = by_place.to(self.dtype)
            biases = [bias + by_place[..., : bias.shape[-1], : bias.shape[-1]] for bias in biases]
        padded = (self._pad(values, heads) for values in (query, key, value))
        contexts = [
            _attend_group(q, k, v, bias, rate).transpose(1, 2).reshape(-1, query.shape[-1])
            for q, k, v, bias in zip(*padded, biases, strict=True)
        ]
        return torch.cat(contexts).index_select(0, self.slot_of_token)

    def _pad(self, values: Tensor, heads: int) -> list[Tensor]:
        """[tokens, width] to each group's [sequences, heads, length, width / heads]."""
        shapes = [(len(bias), bias.shape[-1]) for bias in self.key_biases]
        slots = _Regroup.apply(values, self.token_of_slot, self.slot_of_token)  # type: ignore[no-untyped-call]
        parts = slots.split([sequences * length for sequences, length in shapes])
        return [
            part.view(*shape, heads, -1).transpose(1, 2)
            for part, shape in zip(parts, shapes, strict=True)
        ]


class _Regroup(torch.autograd.Function):
    """`index_select` whose backward is one too. Padding gets no gradient, so nothing adds up."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, token_of_slot: Tensor, slot_of_token: Tensor) -> Tensor:
        ctx.slot_of_token = slot_of_token
        return values.index_select(0, token_of_slot)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, ctx.slot_of_token), None, None


def _attend_group(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    if query.is_cuda or rate == 0:
        return nn.functional.scaled_dot_product_attention(query, key, value, bias, rate)
    # torch's fused CPU kernel has no dropout, and its fallback computes in fp32.
    scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    return dropout(scores.softmax(-1), rate) @ value
