"""A prompt model's inputs: training batches, and the sequences that score a text."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from kshot.configs.errors import InputError
from kshot.configs.texts import Demonstrations, Prompt
from kshot.data_pipeline.batches import Batch, Encoded, Packed, share
from kshot.data_pipeline.labels import check_parts, targets_of
from kshot.data_pipeline.prompts.demonstrations import Demonstrator
from kshot.data_pipeline.prompts.encoding import PromptEncoding
from kshot.data_pipeline.prompts.templates import Piece, Slot, Special, parse_template, texts_taken
from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.records import Text

if TYPE_CHECKING:
    from transformers import TokenizersBackend

Embed = Callable[[Sequence[Text]], np.ndarray]
"""Unit vectors, for choosing similar demonstrations."""


def classes_of(texts: Sequence[Text], prompt: Prompt) -> np.ndarray:
    """In regression, the lower and the upper half of the scale."""
    targets = targets_of(texts, list(prompt.words), prompt.bounds)
    return (targets > 0.5).astype(np.int64) if prompt.bounds else targets


class PromptInputs:
    def __init__(
        self,
        tokenizer: TokenizersBackend,
        prompt: Prompt,
        demonstrations: Demonstrations,
        pool: Sequence[Text],
        parts: int,
        embed: Embed | None = None,
    ) -> None:
        """`pool` is the training set, and `parts` the number of texts in an example."""
        plain: list[Piece] = [Slot(0), Special.sep, Slot(1)] if parts == 2 else [Slot(0)]
        pieces = parse_template(prompt.template) if prompt.template else plain
        if texts_taken(pieces) != parts:
            raise InputError(
                f"template '{prompt.template}' takes {texts_taken(pieces)} text(s), "
                f"and the examples have {parts}"
            )
        self._encoding = encoding = PromptEncoding(tokenizer, pieces, prompt.max_length)
        self.words = list(map(encoding.word_id, prompt.words.values())) if prompt.template else []
        if len(set(self.words)) < len(self.words):
            raise InputError(f"two labels have the same word in {prompt.words}")
        self.sets = demonstrations.sets if demonstrations.mode == "per_class" else 1
        self._prompt, self._parts, self._pool, self._embed = prompt, parts, pool, embed
        self._limits = (prompt.first_limit, prompt.other_limit) if prompt.template else (None, None)
        shown = encoding.tokenize(pool, (prompt.other_limit, prompt.other_limit))
        classes = classes_of(pool, prompt)
        self._demonstrator = Demonstrator(demonstrations, encoding, shown, classes, self.words)
        self._pool_vectors = embed(pool) if embed else None

    def for_scoring(self, texts: Sequence[Text]) -> list[Encoded]:
        """`sets` sequences a text. Its demonstrations follow from its words, not its neighbours."""
        check_parts(texts, self._parts)
        vectors = self._embed(texts) if self._embed else None
        sequences = []
        for row, filled in enumerate(self._encoding.tokenize(texts, self._limits)):
            rng = seeded(zlib.crc32("\n".join(texts[row].parts).encode()), "demonstrations")
            similarity = self._similarity(vectors, row)
            sequences += [
                self._demonstrator.encode(filled, rng, similarity) for _ in range(self.sets)
            ]
        return sequences

    def batches(self, size: int, seed: int) -> Callable[[int, int, int], Batch]:
        """Epoch after shuffled epoch of the pool, with demonstrations drawn at each use."""
        queries = self._encoding.tokenize(self._pool, self._limits)
        targets = targets_of(self._pool, list(self._prompt.words), self._prompt.bounds)
        order = lru_cache(2)(lambda epoch: seeded(seed, "epoch", epoch).permutation(len(queries)))

        def batch(step: int, rank: int, workers: int) -> Batch:
            rows, examples, sequences = share(size, rank, workers), [], []
            for row in rows:
                epoch, place = divmod((step - 1) * size + row, len(queries))
                examples.append(example := int(order(epoch)[place]))
                rng = seeded(seed, "demonstrations", step, row)
                similarity = self._similarity(self._pool_vectors, example)
                sequences.append(
                    self._demonstrator.encode(queries[example], rng, similarity, example)
                )
            return Batch(Packed.of(sequences), targets[examples], rows=rows, global_size=size)

        return batch

    def _similarity(self, vectors: np.ndarray | None, row: int) -> np.ndarray | None:
        return None if vectors is None else np.asarray(self._pool_vectors @ vectors[row])
