"""Choosing the training examples to show beside a query."""

from collections.abc import Sequence

import numpy as np

from kshot.configs.texts import Demonstrations
from kshot.data_pipeline.batches import Encoded
from kshot.data_pipeline.prompts.encoding import Filled, PromptEncoding

IN_CONTEXT_EXAMPLES = 32


class Demonstrator:
    def __init__(
        self,
        settings: Demonstrations,
        encoding: PromptEncoding,
        pool: Sequence[Filled],
        classes: np.ndarray,
        words: Sequence[int],
    ) -> None:
        self._settings, self._encoding = settings, encoding
        self._pool, self._classes, self._words = pool, classes, words
        self._lengths = np.array([each.length + encoding.template_length for each in pool])

    def encode(
        self,
        query: Filled,
        rng: np.random.Generator,
        similarity: np.ndarray | None = None,
        itself: int | None = None,
    ) -> Encoded:
        """`similarity` is to each pool example; `itself` is the query's own place in the pool."""
        bare = self._encoding.encode(query)
        if self._settings.mode == "none":
            return bare
        room = self._settings.length - len(bare.ids)
        others = np.delete(np.arange(len(self._pool)), [] if itself is None else itself)
        if self._settings.mode == "in_context":
            return self._encoding.encode(query, before=self._in_context(others, room, rng))
        return self._encoding.encode(query, after=self._per_class(others, similarity, room, rng))

    def _in_context(self, others: np.ndarray, room: int, rng: np.random.Generator) -> list[int]:
        drawn = rng.permutation(others)[:IN_CONTEXT_EXAMPLES]
        shortest_first = np.argsort(self._lengths[drawn], kind="stable")
        fitting = shortest_first[np.cumsum(self._lengths[drawn][shortest_first]) <= room]
        return [token for example in drawn[np.sort(fitting)] for token in self._show(example, room)]

    def _per_class(
        self, others: np.ndarray, similarity: np.ndarray | None, room: int, rng: np.random.Generator
    ) -> list[int]:
        """One example of each class, in label order."""
        nearer_half = None
        if similarity is not None:
            others = others[np.argsort(-similarity[others], kind="stable")]
            nearer_half = max(1, len(others) // len(self._words) // 2)
        by_class = [
            others[self._classes[others] == c][:nearer_half] for c in range(len(self._words))
        ]
        options = [examples for examples in by_class if len(examples)]
        drawn = [rng.choice(examples) for examples in options]
        if self._lengths[drawn].sum() > room:
            # Every class gets an equal part, and an example that fills it whole if it has one.
            room //= max(len(options), 1)
            drawn = [self._short_one(examples, room, rng) for examples in options]
        return [token for example in drawn for token in self._show(example, room)]

    def _short_one(self, examples: np.ndarray, room: int, rng: np.random.Generator) -> int:
        lengths = self._lengths[examples]
        return int(rng.choice(examples[lengths <= max(room, lengths.min())]))

    def _show(self, example: int, room: int) -> list[int]:
        word = self._words[self._classes[example]]
        return self._encoding.demonstration(self._pool[example], word, room)
