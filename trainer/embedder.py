"""Sentence vectors from any sentence-transformers encoder, for texts of any length."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel, TokenizersBackend

from kshot.configs.schema import Precision
from kshot.data_pipeline.batches import Encoded, Packed
from kshot.data_pipeline.prompts.encoding import PromptEncoding
from kshot.data_pipeline.prompts.templates import Slot
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, load_tokenizer
from kshot.trainer.encoder import Features
from kshot.trainer.hardware import autocast, compute_dtype, current_device
from kshot.trainer.inference import embed_windows
from kshot.trainer.linear import use_fast_linears
from kshot.trainer.pretrained import load_weights, save_model
from kshot.trainer.progress import OnProgress, ignore_progress

_WINDOW = 128


@dataclass
class Embedder:
    """Runs the stock model. Passes are sorted by length, so they hold little padding."""

    network: PreTrainedModel
    tokenizer: TokenizersBackend
    precision: Precision

    @classmethod
    def load(cls, source: Source, precision: Precision) -> Self:
        network, _ = load_weights(AutoModel, source)
        use_fast_linears(network.requires_grad_(False))
        return cls(network.to(current_device()).eval(), load_tokenizer(source), precision)

    def save(self, folder: Location) -> None:
        save_model(folder, self.network, self.tokenizer)

    def windows(self, texts: Sequence[Text]) -> list[list[Encoded]]:
        """A pair is read as one text."""
        joined = [Text((" ".join(text.parts),)) for text in texts]
        return list(map(self._encoding.windows, self._encoding.tokenize(joined)))

    @cached_property
    def _encoding(self) -> PromptEncoding:
        return PromptEncoding(self.tokenizer, [Slot(0)], _WINDOW)

    def __call__(
        self, texts: Sequence[Text], on_progress: OnProgress = ignore_progress
    ) -> np.ndarray:
        """Unit vectors."""
        vectors = embed_windows(self._mean_state, self.windows(texts), on_progress)
        return nn.functional.normalize(vectors, dim=-1).numpy()

    def _mean_state(self, packed: Packed) -> Features:
        device = self.network.device
        ids, is_token = packed.padded(self.tokenizer.pad_token_id)
        mask = torch.as_tensor(is_token, device=device)
        with autocast(device, compute_dtype(self.precision, device)):
            output = self.network(torch.as_tensor(ids, device=device), attention_mask=mask.long())
        states: Tensor = output.last_hidden_state.float()
        return Features((states * mask[..., None]).sum(1) / mask.sum(1, True), states.new_zeros(()))
