"""The array operations that let alignment handle a whole batch without a Python loop."""

import numpy as np


def scramble(values: np.ndarray) -> np.ndarray:
    """A one-to-one hash of 64-bit integers: SplitMix64's output function."""
    values = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31)


def look_up(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `wanted` are among the sorted `keys`, and their places there."""
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    found = keys[places] == wanted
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
