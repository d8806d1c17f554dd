"""The `relations` recipe's batches: one wide episode, with descriptions and unrelated pairs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from kshot.configs.relations import WideEpisodes
from kshot.data_pipeline.batches import Batch, Encoded, Packed, share
from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.episodes import ExamplePool, Task
from kshot.data_pipeline.relations.negatives import other_pairs
from kshot.data_pipeline.relations.phrases import Phrases

NO_RELATION = -1
_LABELLED = 1 / 2
_OFTEN = 0.1


class WideBatches:
    """`way` supports, queries, descriptions and phrases in turn, and then the negatives.

    With fewer relations than `way`, they come round again. A negative that is made from a query
    has its label: it is known not to have that relation, and only presumed to have no other.
    """

    def __init__(
        self, pool: ExamplePool, unrelated: Sequence[Example], settings: WideEpisodes, seed: int
    ) -> None:
        self._pool, self._phrases = pool, Phrases(pool.sentences, pool.encoding)
        # A row stands for both directions, so a negative must have no relation in either.
        self._related = {e[:3] for example in pool.examples for e in (example, example.reverse())}
        self._unrelated = [pair for pair in unrelated if pair[:3] not in self._related]
        self._settings, self._seed = settings, seed

    def __call__(self, step: int, rank: int, workers: int) -> Batch:
        pool, settings = self._pool, self._settings
        rng = seeded(self._seed, "wide episodes", step)
        way = min(settings.way, len(pool.usable(2)))
        drawn = pool.draw(rng, Task(way, 1, 1), -(-settings.way // way))
        supports, queries = drawn.reshape(-1, 2)[: settings.way].T
        labels = pool.labels[queries]
        is_prompted = rng.random(settings.way) >= settings.prompt_dropout
        is_brief = rng.random((2, settings.way)) < settings.description_dropout
        negatives = list(islice(self._negatives(rng, queries), settings.negatives))
        sequences: list[Encoded] = [
            *map(pool.encode, supports, is_prompted, is_brief[0]),
            *(pool.encode(index, prompted=False) for index in queries),
            *map(pool.describe, labels, is_brief[1]),
            *(self._phrases.draw(rng, pool.sentences[index]) for index in queries),
            *pool.encoding.bare([example for example, _ in negatives]),
        ]
        labels = np.array([*np.tile(labels, 4), *(label for _, label in negatives)])
        rows = share(len(sequences), rank, workers)
        mine = Packed.of(sequences[rows.start : rows.stop])
        return Batch(mine, labels[rows], rows=rows, global_size=len(sequences))

    def _negatives(
        self, rng: np.random.Generator, queries: np.ndarray
    ) -> Iterator[tuple[Example, int]]:
        """At most one for each query."""
        for query in queries.tolist():
            others = other_pairs(self._pool.examples[query])
            others = [pair for pair in others if pair[:3] not in self._related]
            if self._unrelated and (not others or rng.random() < _LABELLED):
                yield self._unrelated[int(rng.integers(len(self._unrelated)))], NO_RELATION
            elif others:
                yield others[rng.integers(len(others))], self._pool.labels[query]


def inverse_relations(pool: ExamplePool, sampled: float = 1) -> np.ndarray:
    """[relations, relations]: whether the reverses of a row's pairs often have a column's.

    A pool that is only the `sampled` share of its corpus has lost as many of the reverses.
    """
    labels, of_pair = pool.labels.tolist(), defaultdict(set)
    for example, label in zip(pool.examples, labels, strict=True):
        of_pair[example[:3]].add(label)
    counts = Counter(
        (label, other)
        for example, label in zip(pool.examples, labels, strict=True)
        for other in of_pair.get(example.reverse()[:3], ())
    )
    sizes, is_inverse = Counter(labels), np.zeros((len(pool.relations),) * 2, bool)
    for (label, other), count in counts.items():
        is_inverse[label, other] = count >= _OFTEN * sampled * sizes[label]
    return is_inverse
