"""What the encoder takes: sequences of token ids, joined into one row with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

NO_TARGET = -1


class Encoded(NamedTuple):
    """One sequence, and the positions whose states stand for it."""

    ids: list[int]
    readout: tuple[int, ...]
    shortened: bool = False


@dataclass(frozen=True)
class Packed:
    ids: np.ndarray
    """[tokens]"""
    lengths: np.ndarray
    """[sequences]"""
    readout: np.ndarray
    """[sequences, positions], counted from each sequence's own start."""
    shortened: np.ndarray
    """[sequences], true where context was cut to fit."""
    targets: np.ndarray
    """[tokens], the id to predict there, or `NO_TARGET`."""

    @classmethod
    def of(cls, sequences: Sequence[Encoded]) -> Self:
        ids = np.fromiter(chain.from_iterable(sequence.ids for sequence in sequences), np.int64)
        return cls(
            ids=ids,
            lengths=np.array([len(sequence.ids) for sequence in sequences]),
            readout=np.array([sequence.readout for sequence in sequences]),
            shortened=np.array([sequence.shortened for sequence in sequences]),
            targets=np.full_like(ids, NO_TARGET),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> np.ndarray:
        return np.cumulative_sum(self.lengths[:-1], include_initial=True)

    @property
    def positions(self) -> np.ndarray:
        """Each token's place in its own sequence."""
        return np.asarray(np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths))

    def split(self, count: int) -> list[Self]:
        """`count` runs of whole sequences with about the same number of tokens, none empty."""
        offsets = np.append(self.starts, len(self.ids))
        chunks, first = [], 0
        for index in range(1, count + 1):
            even_cut = int(np.searchsorted(offsets, len(self.ids) * index / count))
            last = min(max(even_cut, first + 1), len(self) - (count - index))
            rows, tokens = slice(first, last), slice(offsets[first], offsets[last])
            by_sequence = self.lengths[rows], self.readout[rows], self.shortened[rows]
            chunks.append(type(self)(self.ids[tokens], *by_sequence, self.targets[tokens]))
            first = last
        return chunks


@dataclass(frozen=True)
class Batch:
    """One worker's rows of a step's global batch."""

    sequences: Packed
    labels: np.ndarray
    """[sequences]"""
    rows: range = field(kw_only=True)
    global_size: int = field(kw_only=True)


def share(total: int, rank: int, workers: int) -> range:
    """A worker's run of `total` items."""
    return range(total * rank // workers, total * (rank + 1) // workers)
