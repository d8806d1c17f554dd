from collections import Counter

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from kshot.data_pipeline.corpus import selection
from kshot.data_pipeline.corpus.tables import counts_in, table_of

ROWS = st.lists(st.tuples(st.integers(0, 15), st.integers(0, 9)), min_size=1, max_size=150)


def select(rows, buckets, max_per_pair, max_per_relation):
    """`rows` are (pair, sentence). A pair's relation is its number modulo 3."""
    table = table_of(
        pair=[pair for pair, _ in rows],
        key=[pair * 10 + sentence for pair, sentence in rows],
        relation=[pair % 3 for pair, _ in rows],
    )
    table = selection.assign_buckets(table, buckets)
    groups = table["group"].to_numpy()
    thinned = pa.concat_tables(
        selection.thin_bucket(table.filter(groups == group), max_per_pair) for group in set(groups)
    )
    plan = selection.ShardPlan.of(selection.census(thinned), 3, max_per_relation, shard_size=20)
    return plan.assign_shards(thinned).sort_by("key").to_pylist(), counts_in(thinned)


@given(ROWS, st.integers(1, 5), st.integers(1, 6), st.integers(1, 30))
def test_caps_are_exact_and_ignore_the_order_of_rows(rows, buckets, per_pair, per_relation):
    kept, counts = select(rows, buckets, per_pair, per_relation)
    available = Counter()
    for pair, size in Counter(pair for pair, _ in set(rows)).items():
        available[pair % 3] += min(size, per_pair)

    assert counts["drops/duplicate"] == len(rows) - len(set(rows))
    assert counts["drops/pair_cap"] == len(set(rows)) - available.total()
    assert max(Counter(row["pair"] for row in kept).values()) <= per_pair
    expected = {relation: min(size, per_relation) for relation, size in available.items()}
    assert Counter(row["relation"] for row in kept) == expected
    assert select(rows[::-1], buckets, per_pair, per_relation)[0] == kept
    # All of these relations are rare, so each stays in one shard.
    assert len({(row["relation"], row["group"]) for row in kept}) == len(expected)
