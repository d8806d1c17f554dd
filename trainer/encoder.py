"""From a batch of sequences to one vector each, and the loss on their masked tokens."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from kshot.configs.schema import Precision
from kshot.data_pipeline.batches import Packed
from kshot.trainer.architectures import architecture_of
from kshot.trainer.architectures.base import Architecture
from kshot.trainer.dropout import use_fast_dropout
from kshot.trainer.hardware import autocast, compute_dtype, current_device, to_device
from kshot.trainer.linear import use_fast_linears


class Features(NamedTuple):
    vectors: Tensor
    """[sequences, width]: what the head makes of each sequence's readout."""
    token_loss: Tensor
    """Cross-entropy, summed over the tokens that have a target."""


Head = Callable[[Architecture, Tensor], Tensor]
"""From the states at the readout, [sequences, positions, width], to one vector per sequence."""


def side_by_side(architecture: Architecture, states: Tensor) -> Tensor:
    return states.flatten(1)


class Encoder(nn.Module):
    def __init__(
        self, model: PreTrainedModel, dtype: torch.dtype = torch.float32, head: Head = side_by_side
    ) -> None:
        """Weights stay in fp32; `dtype` is that of the matrix products."""
        super().__init__()
        use_fast_dropout(model)
        use_fast_linears(model.base_model)
        self.model = model
        self.architecture = architecture_of(model)
        self.compute_dtype = dtype
        self._head = head

    @classmethod
    def on_device(
        cls, model: PreTrainedModel, precision: Precision, head: Head = side_by_side
    ) -> Self:
        """Ready for inference, on this process's device."""
        device = current_device()
        return cls(model, compute_dtype(precision, device), head).to(device).eval()

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def activation_bytes_per_token(self) -> int:
        """A rough upper bound on what a training pass keeps for its backward."""
        config = self.model.config
        per_layer = 24 * config.hidden_size
        head = config.vocab_size if self.model.get_output_embeddings() else 0
        return int((config.num_hidden_layers * per_layer + head) * self.compute_dtype.itemsize)

    def forward(self, packed: Packed) -> Features:
        readout, predicted = packed.readout_rows.ravel(), packed.predicted
        (states,) = self.states(packed, np.concatenate([readout, predicted]))
        with autocast(self.device, self.compute_dtype):
            read_states = states[: len(readout)].view(*packed.readout.shape, -1)
            vectors = self._head(self.architecture, read_states).float()
            if packed.targets is None:
                return Features(vectors, vectors.new_zeros(()))
            # This runs even on no rows: ZeRO-3 hangs unless all ranks call the same modules.
            logits = self.architecture.fill_masks(states[len(readout) :])
        targets = to_device(packed.targets[predicted], self.device)
        token_loss = nn.functional.cross_entropy(logits.float(), targets, reduction="sum")
        return Features(vectors, token_loss)

    def states(self, packed: Packed, rows: np.ndarray, inner: Sequence[int] = ()) -> list[Tensor]:
        with autocast(self.device, self.compute_dtype):
            return self.architecture.states(packed, rows, self.compute_dtype, inner)
