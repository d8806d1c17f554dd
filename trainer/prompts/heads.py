"""From the state at the mask, or at `[CLS]`, to one logit per class; and the loss on those."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from kshot.trainer.architectures.base import Architecture


class _LabelDecoder(nn.Module):
    """The vocabulary projection with the same weights, for the label words only."""

    words: Tensor

    def __init__(self, decoder: Any, words: list[int], table: Any) -> None:
        super().__init__()
        self._tied = [table] if table.weight is decoder.weight else []  # in a list, not a child
        self.weight, self.bias = decoder.weight, decoder.bias
        self.register_buffer(
            "words", torch.tensor(words, device=self.weight.device), persistent=False
        )

    def forward(self, states: Tensor) -> Tensor:
        # In fp32: logits are large, and bf16 would round away the differences between them.
        with torch.autocast(states.device.type, enabled=False):
            sparse = any(table.sparse for table in self._tied)  # as the engine asks of the table
            rows = nn.functional.embedding(self.words, self.weight, sparse=sparse)
            bias = None if self.bias is None else self.bias[self.words]
            return nn.functional.linear(states.float(), rows, bias)


def restrict_to_words(model: PreTrainedModel, words: list[int]) -> None:
    decoder, table = model.get_output_embeddings(), model.get_input_embeddings()
    model.set_output_embeddings(_LabelDecoder(decoder, words, table))


def mask_logits(architecture: Architecture, states: Tensor) -> Tensor:
    return architecture.fill_masks(states[:, 0])


def class_logits(architecture: Architecture, states: Tensor) -> Tensor:
    return architecture.classify(states)


def classification_loss(logits: Tensor, classes: Tensor) -> dict[str, Tensor]:
    accuracy = (logits.argmax(-1) == classes).float().mean()
    return {"loss": nn.functional.cross_entropy(logits, classes), "accuracy": accuracy}


def regression_loss(logits: Tensor, shares: Tensor) -> dict[str, Tensor]:
    """KL from the score's own mix of the scale's two ends to the model's."""
    mix = torch.stack([1 - shares, shares], dim=-1).to(logits.dtype)
    return {"loss": nn.functional.kl_div(logits.log_softmax(-1), mix, reduction="batchmean")}


def averaged(logits: Tensor, regression: bool) -> Tensor:
    """Log-probabilities from [texts, votes, classes]: the mean logits', or the mean score's."""
    return logits.softmax(-1).mean(1).log() if regression else logits.mean(1).log_softmax(-1)
