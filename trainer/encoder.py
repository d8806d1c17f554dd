"""A stock BERT or RoBERTa, run on one row of real tokens."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from kshot.configs.schema import Precision
from kshot.data_pipeline.batches import Packed
from kshot.trainer.attention import Groups
from kshot.trainer.dropout import use_fast_dropout
from kshot.trainer.hardware import autocast, compute_dtype, current_device, to_device
from kshot.trainer.linear import use_fast_linears
from kshot.trainer.static import Offsets, compiled

MLM_HEADS = {"bert": "cls", "roberta": "lm_head", "xlm-roberta": "lm_head"}
"""The architectures that share BERT's layers, and where each keeps its language-model head."""


class Features(NamedTuple):
    vectors: Tensor
    """[sequences, width]: what the head makes of each sequence's readout."""
    token_loss: Tensor
    """Cross-entropy, summed over the tokens that have a target."""


Head = Callable[[PreTrainedModel, Tensor], Tensor]
"""From the states at the readout, [sequences, positions, width], to one vector per sequence."""


def side_by_side(model: PreTrainedModel, states: Tensor) -> Tensor:
    return states.flatten(1)


def language_head(model: PreTrainedModel) -> nn.Module:
    return model.get_submodule(MLM_HEADS[model.config.model_type])


def first_position(config: PreTrainedConfig) -> int:
    """RoBERTa numbers its positions from just past the padding id."""
    return 0 if config.model_type == "bert" else int(config.pad_token_id) + 1


class Encoder(nn.Module):
    """Calls the model's own submodules, so its weights keep their names and ZeRO-3 its hooks."""

    def __init__(
        self, model: PreTrainedModel, dtype: torch.dtype = torch.float32, head: Head = side_by_side
    ) -> None:
        """Weights stay in fp32; `dtype` is that of the matrix products."""
        super().__init__()
        use_fast_dropout(model)
        use_fast_linears(model.base_model.get_submodule("encoder"))
        self.model = model
        self.compute_dtype = dtype
        self._head = head
        self._compiled: Callable[[Tensor, Packed], Tensor] | None = None

    @classmethod
    def on_device(
        cls, model: PreTrainedModel, precision: Precision, head: Head = side_by_side
    ) -> Self:
        """Ready for inference, on this process's device."""
        device = current_device()
        return cls(model, compute_dtype(precision, device), head).to(device).eval()

    def compile_training(self) -> None:
        self._compiled = compiled(self._lower_layers, self.device)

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
        readout, predicted = (packed.starts[:, None] + packed.readout).ravel(), packed.predicted
        with autocast(self.device, self.compute_dtype):
            states = self._states(packed, np.concatenate([readout, predicted]))
            read_states = states[: len(readout)].view(*packed.readout.shape, -1)
            vectors = self._head(self.model, read_states).float()
            if packed.targets is None:
                return Features(vectors, vectors.new_zeros(()))
            # This runs even on no rows: ZeRO-3 hangs unless all ranks call the same modules.
            logits = language_head(self.model)(states[len(readout) :])
        targets = self._tensor(packed.targets[predicted])
        token_loss = nn.functional.cross_entropy(logits.float(), targets, reduction="sum")
        return Features(vectors, token_loss)

    def _states(self, packed: Packed, rows: np.ndarray) -> Tensor:
        """The last layer's states at `rows`."""
        base: Any = self.model.base_model
        ids = self._tensor(packed.ids)[None]
        positions = self._tensor(packed.positions + first_position(base.config))[None]
        segments = self._tensor(packed.segments.clip(max=base.config.type_vocab_size - 1))[None]
        states: Tensor = base.embeddings(
            input_ids=ids, position_ids=positions, token_type_ids=segments
        )[0]
        groups = Groups.of(packed, self.device, self.compute_dtype)
        if self._compiled and self.training:
            states = self._compiled(states, packed)
        else:
            states = self._lower_layers(states, groups)
        # After the last attention tokens no longer mix, so only the rows asked for need computing.
        last, wanted = base.encoder.layer[-1], self._tensor(rows)
        return _feed_forward(last, self._attend(last, states, groups)[wanted], states[wanted])

    def _lower_layers(self, states: Tensor, layout: Groups | Offsets) -> Tensor:
        base: Any = self.model.base_model
        for layer in list(base.encoder.layer)[:-1]:
            states = _feed_forward(layer, self._attend(layer, states, layout), states)
        return states

    def _attend(self, layer: Any, states: Tensor, layout: Groups | Offsets) -> Tensor:
        module = layer.attention.self
        inputs = states.to(self.compute_dtype)  # once, where autocast would cast three times
        projections = module.query(inputs), module.key(inputs), module.value(inputs)
        rate = module.dropout.p if self.training else 0.0
        return layout.attend(*projections, module.num_attention_heads, rate)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_device(values, self.device)


def _feed_forward(layer: Any, context: Tensor, states: Tensor) -> Tensor:
    states = layer.attention.output(context, states)
    output: Tensor = layer.output(layer.intermediate(states), states)
    return output
