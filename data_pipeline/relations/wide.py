"""The `relations` recipe's batches: one wide episode, with descriptions and unrelated pairs."""

from collections.abc import Sequence

import numpy as np

from kshot.configs.relations import WideEpisodes
from kshot.data_pipeline.batches import Batch, Encoded, Packed, share
from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.episodes import ExamplePool, Task
from kshot.data_pipeline.relations.negatives import hard_negatives

NO_RELATION = -1
_SWAPPED = 1 / 3
_LABELLED = 1 / 2


class WideBatches:
    """`way` supports, queries and descriptions in turn, and then the negatives.

    With fewer relations than `way`, they come round again. A negative that is made from a query
    has its label: it is known not to have that relation, and only presumed to have no other.
    """

    def __init__(
        self, pool: ExamplePool, unrelated: Sequence[Example], settings: WideEpisodes, seed: int
    ) -> None:
        self._pool, self._unrelated = pool, unrelated
        self._related = {example[:3] for example in pool.examples}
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
        negatives = [self._negative(rng, np.roll(queries, -n)) for n in range(settings.negatives)]
        sequences: list[Encoded] = [
            *map(pool.encode, supports, is_prompted, is_brief[0]),
            *(pool.encode(index, prompted=False) for index in queries),
            *map(pool.describe, labels, is_brief[1]),
            *pool.encoding.bare([example for example, _ in negatives]),
        ]
        labels = np.array([*np.tile(labels, 3), *(label for _, label in negatives)])
        rows = share(len(sequences), rank, workers)
        mine = Packed.of(sequences[rows.start : rows.stop])
        return Batch(mine, labels[rows], rows=rows, global_size=len(sequences))

    def _negative(self, rng: np.random.Generator, queries: np.ndarray) -> tuple[Example, int]:
        """From the first query that can give one."""
        query = queries[0]
        swapped, *others = hard_negatives(self._pool.examples[query])
        others = [pair for pair in others if pair[:3] not in self._related]
        if self._unrelated and (rng.random() < _LABELLED or swapped[:3] in self._related):
            return self._unrelated[int(rng.integers(len(self._unrelated)))], NO_RELATION
        if not others and swapped[:3] in self._related and len(queries) > 1:
            return self._negative(rng, queries[1:])
        swaps = not others or (rng.random() < _SWAPPED and swapped[:3] not in self._related)
        return swapped if swaps else others[rng.integers(len(others))], self._pool.labels[query]
