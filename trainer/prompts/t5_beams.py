"""A T5 decoder that advances many shared prefixes over many inputs, one token at a time.

Each input is encoded once. Its keys and values are not copied for each beam: in cross-attention
the beams take the place of a sequence's positions.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

_LOGITS_AT_ONCE = 20_000_000


class SharedBeams:
    def __init__(self, model: Any, inputs: list[list[int]]) -> None:
        self._model, self._heads = model, model.config.num_heads
        rows = [torch.tensor(ids, device=model.device) for ids in inputs]
        is_token = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        encoded = model.encoder(pad_sequence(rows, batch_first=True), is_token).last_hidden_state
        self._is_token = is_token.bool()[:, None, None]
        attentions = [block.layer[1].EncDecAttention for block in model.decoder.block]
        self._inputs = [
            (self._by_head(a.k(encoded)), self._by_head(a.v(encoded))) for a in attentions
        ]
        # For each layer, keys and values as [2, inputs, beams, heads, tokens, width].
        empty = encoded.new_empty(2, len(rows), 1, self._heads, 0, model.config.d_kv)
        self._prefixes = [empty] * len(attentions)

    def advance(self, parents: Tensor, tokens: Tensor) -> Tensor:
        """Beam i continues `parents[i]` with `tokens[i]`. Gives the next's mean log-probability."""
        decoder = self._model.decoder
        states = decoder.embed_tokens(tokens).expand(len(self._is_token), -1, -1)
        length = self._prefixes[0].shape[-2] + 1
        bias = decoder.block[0].layer[0].SelfAttention.compute_bias(length, length)[0, :, -1:]
        for depth, block in enumerate(decoder.block):
            own, cross, feed_forward = block.layer
            states = states + self._self_attention(own, states, depth, parents, bias)
            attention = cross.EncDecAttention
            queries = self._by_head(attention.q(cross.layer_norm(states)))
            context = nn.functional.scaled_dot_product_attention(
                queries, *self._inputs[depth], self._is_token, scale=1.0
            )
            states = feed_forward(states + attention.o(context.transpose(1, 2).flatten(2)))
        return self._mean_log_probabilities(decoder.final_layer_norm(states))

    def _self_attention(
        self, layer: Any, states: Tensor, depth: int, parents: Tensor, bias: Tensor
    ) -> Tensor:
        attention, normal = layer.SelfAttention, layer.layer_norm(states)
        query, *newest = (
            projection(normal).unflatten(-1, (self._heads, 1, -1))
            for projection in (attention.q, attention.k, attention.v)
        )
        inherited = self._prefixes[depth].index_select(2, parents).to(query.dtype)
        keys, values = self._prefixes[depth] = torch.cat([inherited, torch.stack(newest)], dim=-2)
        # With one query each, products and sums are faster than thousands of tiny matmuls.
        weights = ((query * keys).sum(-1, dtype=torch.float32) + bias[:, 0]).softmax(-1)
        output: Tensor = attention.o(
            (weights.to(values.dtype)[..., None] * values).sum(-2).flatten(2)
        )
        return output

    def _mean_log_probabilities(self, states: Tensor) -> Tensor:
        config = self._model.config
        if config.scale_decoder_outputs:
            states = states * config.d_model**-0.5
        at_once = max(1, _LOGITS_AT_ONCE // (states.shape[1] * config.vocab_size))
        parts = (
            self._model.lm_head(part).float().log_softmax(-1) for part in states.split(at_once)
        )
        return torch.stack([part.sum(0) for part in parts]).sum(0) / len(states)

    def _by_head(self, values: Tensor) -> Tensor:
        return values.view(*values.shape[:2], self._heads, -1).transpose(1, 2)
