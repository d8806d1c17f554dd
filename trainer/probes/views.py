"""Several readings of a text by two frozen models. The data decides which of them count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, TokenizersBackend

from kshot.configs.schema import Precision
from kshot.data_pipeline.batches import Encoded, Packed
from kshot.data_pipeline.labels import check_parts
from kshot.data_pipeline.prompts.encoding import PromptEncoding
from kshot.data_pipeline.prompts.templates import parse_template
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.tokenization import Source, load_tokenizer
from kshot.trainer.embedder import Embedder
from kshot.trainer.encoder import Encoder, Features
from kshot.trainer.hardware import autocast, to_device
from kshot.trainer.inference import embed_windows
from kshot.trainer.linear import constant_weights, use_fast_linears
from kshot.trainer.pretrained import check_model, load_model
from kshot.trainer.probes.head import SENTENCE
from kshot.trainer.progress import OnProgress

TEMPLATES = {
    1: ["{text} It was {mask}.", '"{text}" The answer is {mask}.'],
    2: ["{text} {mask}, {text2:lower}"],
}
"""By the number of texts in an example. The first gives three views, and any other one."""
_WINDOW = 128
# As shares of the depth. The last layers serve the next word more than the meaning.
_MASK_DEPTH, _MEAN_DEPTH = 5 / 6, 2 / 3
_WORDS = 4096
_FLATTENING = 0.35  # a power of the probabilities, so that more than the top few words count
_ROWS_AT_ONCE = 256


@dataclass
class Reader:
    network: PreTrainedModel
    tokenizer: TokenizersBackend
    embedder: Embedder
    parts: int
    precision: Precision
    words: Tensor | None = None
    """The vocabulary's part that is kept: what best fills the mask for the first texts read."""

    @classmethod
    def load(cls, model: Source, embedder: Source, parts: int, precision: Precision) -> Self:
        check_model(model, _WINDOW)
        network, tokenizer = load_model(model, "trained language"), load_tokenizer(model)
        use_fast_linears(network.requires_grad_(False))
        return cls(network, tokenizer, Embedder.load(embedder, precision), parts, precision)

    def windows(self, texts: Sequence[Text], template: str) -> list[list[Encoded]]:
        check_parts(texts, self.parts)
        encoding = self._encodings[template]
        return list(map(encoding.windows, encoding.tokenize(texts)))

    @cached_property
    def _encodings(self) -> dict[str, PromptEncoding]:
        templates = TEMPLATES[self.parts]
        return {t: PromptEncoding(self.tokenizer, parse_template(t), _WINDOW) for t in templates}

    @constant_weights()
    def views(self, texts: Sequence[Text], on_progress: OnProgress) -> dict[str, Tensor]:
        encoder = Encoder.on_device(self.network, self.precision)
        forward = partial(_inner_states, encoder)
        states = [
            embed_windows(forward, self.windows(texts, template), on_progress).chunk(3, dim=1)
            for template in TEMPLATES[self.parts]
        ]
        _, mean, last_at_mask = states[0]
        views = {f"state at mask {n}": at_mask for n, (at_mask, _, _) in enumerate(states, start=1)}
        views |= {
            "words that fill mask 1": self._fillers(encoder, last_at_mask),
            "mean state": mean,
            SENTENCE: torch.from_numpy(self.embedder(texts, on_progress)),
        }
        if self.parts == 2:
            halves = ([Text((text.parts[part],)) for text in texts] for part in range(2))
            first, second = (torch.from_numpy(self.embedder(half, on_progress)) for half in halves)
            views["likeness of the two texts"] = (first * second).sum(1, keepdim=True)
        return views

    def _fillers(self, encoder: Encoder, states: Tensor) -> Tensor:
        def flattened(rows: Tensor) -> Tensor:
            with autocast(encoder.device, encoder.compute_dtype):
                logits = encoder.architecture.fill_masks(rows.to(encoder.device))
            return nn.functional.normalize((_FLATTENING * logits.float()).softmax(-1), dim=-1).cpu()

        parts = states.split(_ROWS_AT_ONCE)
        if self.words is None:
            usage = torch.stack([flattened(rows).sum(0) for rows in parts]).sum(0)
            self.words = usage.topk(min(_WORDS, len(usage))).indices
        return torch.cat([flattened(rows)[:, self.words] for rows in parts])


def _inner_states(encoder: Encoder, packed: Packed) -> Features:
    """An upper layer's state at the mask, a middle layer's mean, and the last at the mask."""
    layers, masks = encoder.model.config.num_hidden_layers, packed.readout_rows[:, 0]
    inner = [min(round(depth * layers), layers - 1) for depth in (_MEAN_DEPTH, _MASK_DEPTH)]
    last_at_mask, middle, upper = (each.float() for each in encoder.states(packed, masks, inner))
    mean = torch.segment_reduce(middle, "mean", lengths=to_device(packed.lengths, encoder.device))
    return Features(torch.cat([upper[masks], mean, last_at_mask], dim=1), mean.new_zeros(()))
