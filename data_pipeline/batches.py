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
    first_segment: int | None = None
    """How many tokens come before BERT's second segment, if there is one."""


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
    segments: np.ndarray
    """[tokens], 0 or 1."""
    targets: np.ndarray | None = None
    """[tokens], the id to predict there or `NO_TARGET`, in masked language modelling."""

    @classmethod
    def of(cls, sequences: Sequence[Encoded]) -> Self:
        ids = np.fromiter(chain.from_iterable(sequence.ids for sequence in sequences), np.int64)
        lengths = np.array([len(sequence.ids) for sequence in sequences])
        firsts = [sequence.first_segment or len(sequence.ids) for sequence in sequences]
        second_starts = np.cumsum(lengths) - lengths + firsts
        return cls(
            ids=ids,
            lengths=lengths,
            readout=np.array([sequence.readout for sequence in sequences]),
            shortened=np.array([sequence.shortened for sequence in sequences]),
            segments=(np.arange(len(ids)) >= np.repeat(second_starts, lengths)).astype(np.int64),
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

    @property
    def readout_rows(self) -> np.ndarray:
        """`readout`, counted from the start of the whole row."""
        return np.asarray(self.starts[:, None] + self.readout)

    @property
    def predicted(self) -> np.ndarray:
        """The places of the tokens that have a target."""
        return np.flatnonzero([] if self.targets is None else self.targets != NO_TARGET)

    def padded(self, pad_id: int, length: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Ids and the attention mask for a stock model, to `length` or else to the longest."""
        is_token = np.arange(length or self.lengths.max()) < self.lengths[:, None]
        ids = np.full(is_token.shape, pad_id)
        ids[is_token] = self.ids
        return ids, is_token

    def split(self, count: int) -> list[Self]:
        """`count` runs of whole sequences with about the same number of tokens, none empty."""
        offsets = np.append(self.starts, len(self.ids))
        chunks, first = [], 0
        for index in range(1, count + 1):
            even_cut = int(np.searchsorted(offsets, len(self.ids) * index / count))
            last = min(max(even_cut, first + 1), len(self) - (count - index))
            rows, tokens = slice(first, last), slice(offsets[first], offsets[last])
            by_sequence = self.lengths[rows], self.readout[rows], self.shortened[rows]
            targets = None if self.targets is None else self.targets[tokens]
            chunks.append(
                type(self)(self.ids[tokens], *by_sequence, self.segments[tokens], targets)
            )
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
