"""Random numbers that depend on what they are for, never on what was drawn before."""

import zlib

import numpy as np


def seeded(seed: int, purpose: str, *position: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *position])


def uniform_rows(rows: range, width: int, seed: int, purpose: str, step: int) -> np.ndarray:
    """Some rows of a step's matrix of uniform draws, the same whichever worker asks for them."""
    source = np.random.PCG64(seeded(seed, purpose, step).integers(2**63))
    source.advance(rows.start * width)  # each float64 takes exactly one draw
    return np.random.Generator(source).random((len(rows), width))


def distinct_indices(rng: np.random.Generator, sizes: np.ndarray, count: int) -> np.ndarray:
    """For each size, `count` different numbers below it, along a new last axis."""
    picks: np.ndarray = rng.integers(sizes[..., None] - np.arange(count))
    # Each pick counts among the numbers that earlier picks left over (a Lehmer code).
    for earlier in reversed(range(count - 1)):
        later = picks[..., earlier + 1 :]
        later += later >= picks[..., earlier, None]
    return picks
