"""A T5 decoder that advances many shared prefixes over many inputs, one token at a time.

Each input is encoded once. Its keys and values are not copied for each beam: in cross-attention
the beams take the place of a sequence's positions.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from kshot.trainer.linear import use_fast_linears

_LOGITS_AT_ONCE = 4_000_000  # which stay in a CPU's cache


class SharedBeams:
    def __init__(self, model: Any, inputs: list[list[int]]) -> None:
        use_fast_linears(model)
        self._model, self._heads = model, model.config.num_heads
        rows = [torch.tensor(ids, device=model.device) for ids in inputs]
        is_token = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        encoded = model.encoder(pad_sequence(rows, batch_first=True), is_token).last_hidden_state
        self._is_token = is_token.bool()[:, None, None]
        attentions = [block.layer[1].EncDecAttention for block in model.decoder.block]
        self._inputs = [
            (self._by_head(a.k(encoded)), self._by_head(a.v(encoded))) for a in attentions
        ]
        # For each layer, the keys and values of every token on the way to any beam, as
        # [2, inputs, heads, tokens, width]. Beams share prefixes, so none is copied for a beam.
        empty = encoded.new_empty(2, len(rows), self._heads, 0, model.config.d_kv)
        self._taken = [empty] * len(attentions)
        self._paths = torch.zeros(1, 0, dtype=torch.long, device=model.device)
        """Each beam's tokens, as places among those."""

    def advance(self, parents: Tensor, tokens: Tensor) -> Tensor:
        """Beam i continues `parents[i]` with `tokens[i]`. Gives the next's mean log-probability."""
        decoder = self._model.decoder
        states = decoder.embed_tokens(tokens).expand(len(self._is_token), -1, -1)
        # Tokens that no beam continues are dropped, and most beams have the same ancestors.
        alive, paths = self._paths[parents].unique(return_inverse=True)
        newest = len(alive) + torch.arange(len(tokens), device=tokens.device)
        self._paths = torch.cat([paths, newest[:, None]], dim=1)
        length = self._paths.shape[1]
        by_place = decoder.block[0].layer[0].SelfAttention.compute_bias(length, length)[0, :, -1:]
        bias = by_place.new_full((self._heads, len(tokens), len(alive) + len(tokens)), -torch.inf)
        places = self._paths.expand(self._heads, -1, -1)
        bias.scatter_(-1, places, by_place.expand_as(places))
        for depth, block in enumerate(decoder.block):
            own, cross, feed_forward = block.layer
            states = states + self._self_attention(own, states, depth, alive, bias)
            attention = cross.EncDecAttention
            queries = self._by_head(attention.q(cross.layer_norm(states)))
            context = nn.functional.scaled_dot_product_attention(
                queries, *self._inputs[depth], self._is_token, scale=1.0
            )
            states = feed_forward(states + attention.o(context.transpose(1, 2).flatten(2)))
        return self._mean_log_probabilities(decoder.final_layer_norm(states))

    def _self_attention(
        self, layer: Any, states: Tensor, depth: int, alive: Tensor, bias: Tensor
    ) -> Tensor:
        attention, normal = layer.SelfAttention, layer.layer_norm(states)
        query, *newest = (
            self._by_head(projection(normal))
            for projection in (attention.q, attention.k, attention.v)
        )
        inherited = self._taken[depth].index_select(3, alive).to(query.dtype)
        keys, values = self._taken[depth] = torch.cat([inherited, torch.stack(newest)], dim=3)
        attend = nn.functional.scaled_dot_product_attention
        context = attend(query, keys, values, bias[None], scale=1.0)
        output: Tensor = attention.o(context.transpose(1, 2).flatten(2))
        return output

    def _mean_log_probabilities(self, states: Tensor) -> Tensor:
        config = self._model.config
        if config.scale_decoder_outputs:
            states = states * config.d_model**-0.5
        at_once = max(1, _LOGITS_AT_ONCE // (states.shape[1] * config.vocab_size))
        total = states.new_zeros(states.shape[1], config.vocab_size, dtype=torch.float32)
        for part in states.split(at_once):
            for example in self._model.lm_head(part).float().log_softmax(-1):
                total += example
        return total / len(states)

    def _by_head(self, values: Tensor) -> Tensor:
        return values.view(*values.shape[:2], self._heads, -1).transpose(1, 2)
