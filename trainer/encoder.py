"""A stock BERT or RoBERTa, run on one row of real tokens."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from kshot.data_pipeline.batches import NO_TARGET, Packed
from kshot.trainer.attention import Groups, attend
from kshot.trainer.dropout import use_fast_dropout

MLM_HEADS = {"bert": "cls", "roberta": "lm_head", "xlm-roberta": "lm_head"}
"""The architectures that share BERT's layers, and where each keeps its language-model head."""


class Features(NamedTuple):
    vectors: Tensor
    """[sequences, width]: the states at each sequence's readout positions, side by side."""
    token_loss: Tensor
    """Cross-entropy, summed over the tokens that have a target."""


def first_position(config: PreTrainedConfig) -> int:
    """RoBERTa numbers its positions from just past the padding id."""
    return 0 if config.model_type == "bert" else int(config.pad_token_id) + 1


class Encoder(nn.Module):
    """Calls the model's own submodules, so its weights keep their names and ZeRO-3 its hooks."""

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype = torch.float32) -> None:
        """Weights stay in fp32; `dtype` is that of the matrix products."""
        super().__init__()
        use_fast_dropout(model)
        self.model = model
        self.compute_dtype = dtype

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def activation_bytes_per_token(self) -> int:
        """A rough upper bound on what a training pass keeps for its backward."""
        config = self.model.config
        per_layer = 16 * config.hidden_size + 2 * config.intermediate_size
        elements = config.num_hidden_layers * per_layer + config.vocab_size
        return int(elements * self.compute_dtype.itemsize)

    def forward(self, packed: Packed) -> Features:
        readout = (packed.starts[:, None] + packed.readout).ravel()
        predicted = np.flatnonzero(packed.targets != NO_TARGET)
        is_mixed = self.compute_dtype != torch.float32
        with torch.autocast(self.device.type, self.compute_dtype, enabled=is_mixed):
            states = self._states(packed, np.concatenate([readout, predicted]))
            vectors = states[: len(readout)].reshape(len(packed), -1).float()
            head = getattr(self.model, MLM_HEADS[self.model.config.model_type], None)
            if head is None:
                return Features(vectors, vectors.new_zeros(()))
            # The head runs even on no rows: ZeRO-3 hangs unless all ranks call the same modules.
            logits = head(states[len(readout) :])
        targets = self._tensor(packed.targets[predicted])
        return Features(
            vectors, nn.functional.cross_entropy(logits.float(), targets, reduction="sum")
        )

    def _states(self, packed: Packed, rows: np.ndarray) -> Tensor:
        """The last layer's states at `rows`."""
        base: Any = self.model.base_model
        ids = self._tensor(packed.ids)[None]
        positions = self._tensor(packed.positions + first_position(base.config))[None]
        states: Tensor = base.embeddings(
            input_ids=ids, position_ids=positions, token_type_ids=torch.zeros_like(ids)
        )[0]
        groups = Groups.of(packed, self.device, self.compute_dtype)
        for layer in base.encoder.layer:
            context = self._self_attention(layer.attention.self, states, groups)
            if layer is base.encoder.layer[-1]:
                # From here on tokens no longer mix, so only the rows asked for need computing.
                wanted = self._tensor(rows)
                context, states = context[wanted], states[wanted]
            states = layer.attention.output(context, states)
            states = layer.output(layer.intermediate(states), states)
        return states

    def _self_attention(self, module: Any, states: Tensor, groups: Groups) -> Tensor:
        inputs = states.to(self.compute_dtype)  # once, where autocast would cast three times
        projections = module.query(inputs), module.key(inputs), module.value(inputs)
        rate = module.dropout.p if self.training else 0.0
        return attend(*projections, groups, module.num_attention_heads, rate)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.device)
