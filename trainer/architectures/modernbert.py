"""ModernBERT: rotary positions, and layers that see only nearby tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.models.modernbert.modeling_modernbert import apply_rotary_pos_emb

from kshot.data_pipeline.batches import Packed
from kshot.trainer.architectures.packed import Unpadded
from kshot.trainer.attention import Groups


class ModernBert(Unpadded):
    def states(
        self, packed: Packed, rows: np.ndarray, dtype: torch.dtype, inner: Sequence[int] = ()
    ) -> list[Tensor]:
        last, *entering = super().states(packed, rows, dtype, inner)
        return [self.base.final_norm(last), *entering]

    def embed(self, packed: Packed) -> Tensor:
        states: Tensor = self.base.embeddings(self._tensor(packed.ids))
        return states

    def attend(self, layer: Any, states: Tensor, layout: Groups) -> Tensor:
        module, config = layer.attn, self.base.config
        heads = config.num_attention_heads
        query, key, value = (
            module.Wqkv(layer.attn_norm(states)).view(len(states), 3, heads, -1).unbind(1)
        )
        angles = self.base.rotary_emb(states, layout.positions, layer.attention_type)
        query, key = apply_rotary_pos_emb(query, key, *angles)
        bias = None
        if module.sliding_window and layout.longest > module.sliding_window:
            places = torch.arange(layout.longest, device=states.device)
            is_far = (places[:, None] - places).abs() >= module.sliding_window
            # Finite, or padding that is far from every token would have nothing to attend to.
            bias = is_far * (torch.finfo(layout.dtype).min / 2)
        rate = config.attention_dropout if module.training else 0.0
        return layout.attend(query.flatten(1), key.flatten(1), value.flatten(1), heads, rate, bias)

    def feed_forward(self, layer: Any, context: Tensor, states: Tensor) -> Tensor:
        states = states + layer.attn.out_drop(layer.attn.Wo(context))
        output: Tensor = states + layer.mlp(layer.mlp_norm(states))
        return output

    def fill_masks(self, states: Tensor) -> Tensor:
        logits: Tensor = self.model.decoder(self.model.head(states))
        return logits
