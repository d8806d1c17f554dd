"""Any other masked language model, through its own forward pass on a padded batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedConfig

from kshot.data_pipeline.batches import Packed
from kshot.trainer.architectures.base import Architecture


class Padded(Architecture):
    @staticmethod
    def first_position(config: PreTrainedConfig) -> int:
        return 2  # at most: some count from past the padding id, as RoBERTa does

    def states(
        self, packed: Packed, rows: np.ndarray, dtype: torch.dtype, inner: Sequence[int] = ()
    ) -> list[Tensor]:
        config = self.base.config
        ids, is_token = packed.padded(config.pad_token_id or 0)
        inputs = {"input_ids": ids, "attention_mask": is_token.astype(np.int64)}
        if getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = np.zeros_like(ids)
            inputs["token_type_ids"][is_token] = packed.segments
        tensors = {name: self._tensor(values) for name, values in inputs.items()}
        output = self.base(**tensors, output_hidden_states=bool(inner))
        slots = np.flatnonzero(is_token)
        return [
            output.last_hidden_state.flatten(0, 1)[self._tensor(slots[rows])],
            *(output.hidden_states[layer].flatten(0, 1)[self._tensor(slots)] for layer in inner),
        ]

    def fill_masks(self, states: Tensor) -> Tensor:
        """Only the model knows its head, so it reads a few tokens, and gets `states` in return."""

        def replace(module: Any, inputs: Any, output: Any) -> None:
            output.last_hidden_state = states[None]

        with self.base.register_forward_hook(replace):
            logits: Tensor = self.model(input_ids=self._tensor(np.arange(5, 13)[None])).logits
        return logits[0]
