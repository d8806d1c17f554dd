"""The array operations that let alignment handle a whole batch without a Python loop."""

from collections.abc import Sequence

import numpy as np


def scramble(values: np.ndarray) -> np.ndarray:
    """A one-to-one hash of 64-bit integers: SplitMix64's output function."""
    values = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31)


def text_hashes(texts: Sequence[str]) -> np.ndarray:
    """64 bits each, the same in every process."""
    from pandas.util import hash_array

    return np.asarray(hash_array(np.array(texts, object), categorize=False))


def distinct(values: np.ndarray) -> np.ndarray:
    """Sorted. `np.unique` hashes first, which is several times slower on millions of hashes."""
    ordered = np.sort(values)
    return np.asarray(ordered[opens_run(ordered)])


def look_up(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `wanted` are among the sorted `keys`, and their places there."""
    order, places = np.argsort(wanted), np.empty(len(wanted), np.int64)
    places[order] = np.searchsorted(keys, wanted[order])  # in order, the search stays in the cache
    found = places < len(keys)
    found[found] = keys[places[found]] == wanted[found]
    return found, places[found]


def expand(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every range [start, start + count) laid end to end: whose each item is, and the item."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(counts) + counts)[owners]


def opens_run(*columns: np.ndarray) -> np.ndarray:
    """True at each row that differs from the one before it."""
    opens = np.ones(len(columns[0]), bool)
    opens[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return opens


def rank_in_run(column: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... within each run of equal values."""
    rows = np.arange(len(column))
    return rows - np.maximum.accumulate(rows * opens_run(column))
