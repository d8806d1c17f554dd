"""An endless stream of same-relation pairs, in which any step can be found without replay.

The blocks of all shards are shuffled anew for each epoch and dealt out to a fixed number of lanes.
A step takes a few pairs from each lane. A worker reads only the lanes of its own rows, and the
manifest's pair counts say where a lane stands at any step.
"""

import math
from functools import lru_cache

import numpy as np

from kshot.data_pipeline.corpus.arrays import opens_run
from kshot.data_pipeline.corpus.shards import Block, BlockEntry, ShardEntry, Shards
from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.relations.encoding import Tokenized

_PAIRS_PER_LANE = 8


class PairStream:
    def __init__(self, shards: Shards, pairs_per_step: int, seed: int) -> None:
        self._width = math.gcd(pairs_per_step, _PAIRS_PER_LANE)
        self._deck = _Deck(shards, seed)
        lanes = pairs_per_step // self._width
        self._lanes = [_Lane(self._deck, number, lanes) for number in range(lanes)]

    def take(self, step: int, pairs: range) -> list[tuple[Tokenized, int]]:
        """Both examples of each of these pairs of the step, with their labels. Steps start at 1."""
        examples = []
        for pair in pairs:
            lane, slot = divmod(pair, self._width)
            examples += self._lanes[lane].pair((step - 1) * self._width + slot)
        return examples


class _Deck:
    """The blocks of epoch after epoch, numbered by their turn."""

    def __init__(self, shards: Shards, seed: int) -> None:
        self._shards, self._seed = shards, seed
        self._blocks = [
            (shard, block) for shard in shards.manifest.shards for block in shard.blocks
        ]
        self._order = lru_cache(maxsize=4)(self._shuffle)

    def entry(self, turn: int) -> tuple[ShardEntry, BlockEntry]:
        epoch, place = divmod(turn, len(self._blocks))
        return self._blocks[int(self._order(epoch)[place])]

    def deal(self, turn: int) -> tuple[Block, np.ndarray]:
        block = self._shards.read(*self.entry(turn))
        return block, _draw_pairs(block.labels, seeded(self._seed, "pairs", turn))

    def _shuffle(self, epoch: int) -> np.ndarray:
        return seeded(self._seed, "epoch", epoch).permutation(len(self._blocks))


class _Lane:
    def __init__(self, deck: _Deck, number: int, lanes: int) -> None:
        self._deck, self._number, self._lanes = deck, number, lanes
        self._dealt: tuple[Block, np.ndarray] | None = None
        self._rewind()

    def pair(self, position: int) -> list[tuple[Tokenized, int]]:
        if position < self._passed:
            self._rewind()
        while position >= self._passed + self._size:
            self._passed += self._size
            self._move_to(self._turn + self._lanes)
        if self._dealt is None:
            self._dealt = self._deck.deal(self._turn)
        block, pairs = self._dealt
        return [block[row] for row in pairs[position - self._passed].tolist()]

    def _rewind(self) -> None:
        self._passed = 0
        self._move_to(self._number)

    def _move_to(self, turn: int) -> None:
        self._turn, self._size = turn, self._deck.entry(turn)[1].pairs
        self._dealt = None


def _draw_pairs(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows as [pairs, 2]. An odd one out takes its relation's first row, which may be itself."""
    order = np.lexsort((rng.random(len(labels)), labels))
    relations = np.split(order, np.flatnonzero(opens_run(labels[order]))[1:])
    rows = np.concatenate([np.resize(rows, len(rows) + len(rows) % 2) for rows in relations])
    return rng.permutation(rows.reshape(-1, 2))
