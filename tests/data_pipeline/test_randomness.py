from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kshot.data_pipeline.randomness import distinct_indices, seeded, uniform_rows


@given(st.integers(1, 8), st.lists(st.integers(0, 5), min_size=1), st.integers(0, 99))
def test_indices_are_distinct_and_in_range(count, spare, seed):
    sizes = np.array(spare) + count
    for size, row in zip(sizes, distinct_indices(seeded(seed, "test"), sizes, count), strict=True):
        assert len(set(row)) == count
        assert set(row) <= set(range(size))


def test_every_arrangement_is_equally_likely():
    picks = distinct_indices(seeded(0, "test"), np.full(48_000, 4), 3)
    counts = Counter(map(tuple, picks.tolist()))
    assert len(counts) == 24
    assert all(abs(count - 2000) < 200 for count in counts.values())


@given(st.integers(0, 20), st.integers(0, 20), st.integers(1, 70))
def test_rows_do_not_depend_on_who_asks(start, count, width):
    whole = uniform_rows(range(40), width, 3, "test", 7)
    part = uniform_rows(range(start, start + count), width, 3, "test", 7)
    np.testing.assert_array_equal(part, whole[start : start + count])
