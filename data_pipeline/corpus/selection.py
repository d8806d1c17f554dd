"""Which aligned examples to keep, and in which shard.

Every choice follows the examples' hashes, so none depends on the order or size of batches.
Examples are grouped by entity pair and then by shard, never by relation: one relation can be
most of a corpus.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from kshot.data_pipeline.corpus.arrays import opens_run, rank_in_run, scramble
from kshot.data_pipeline.corpus.tables import SPAN_COLUMNS, examples_in, with_column, with_counts

BUCKET_EXAMPLES = 250_000
_FEWEST_OF_A_RELATION_PER_SHARD = 32


def assign_buckets(table: pa.Table, buckets: int) -> pa.Table:
    examples = examples_in(table)
    return with_column(examples, "group", examples["pair"].to_numpy() % buckets)


def thin_bucket(bucket: pa.Table, max_per_pair: int) -> pa.Table:
    """Removes duplicates, caps each entity pair, and ranks what is left within its relation."""
    by_pair = _sorted(bucket, "pair", "key", "text", *SPAN_COLUMNS)
    distinct = by_pair.filter(opens_run(by_pair["key"].to_numpy()))
    capped = distinct.filter(rank_in_run(distinct["pair"].to_numpy()) < max_per_pair)
    by_relation = _sorted(capped, "relation", "key")
    ranked = with_column(by_relation, "rank", rank_in_run(by_relation["relation"].to_numpy()))
    drops = {
        "drops/duplicate": len(bucket) - len(distinct),
        "drops/pair_cap": len(distinct) - len(capped),
    }
    return with_counts(ranked, drops)


def census(table: pa.Table) -> pa.Table:
    """The number of examples of each relation in each bucket."""
    return examples_in(table).group_by(["group", "relation"]).aggregate([([], "count_all")])


@dataclass(frozen=True)
class ShardPlan:
    quotas: np.ndarray
    """[buckets, relations]: how many examples to keep."""
    shards: int

    @classmethod
    def of(cls, counts: pa.Table, relations: int, max_per_relation: int, shard_size: int) -> Self:
        """`counts` is every batch's `census`. Buckets share a relation's cap in proportion."""
        buckets, labels, sizes = (counts[c].to_numpy() for c in ("group", "relation", "count_all"))
        available = np.zeros((buckets.max() + 1, relations), np.int64)
        np.add.at(available, (buckets, labels), sizes)
        totals = available.sum(0)
        kept = np.minimum(totals, max_per_relation)
        running = np.cumsum(available, axis=0) * kept // np.maximum(totals, 1)
        return cls(np.diff(running, axis=0, prepend=0), math.ceil(kept.sum() / shard_size))

    @property
    def kept(self) -> np.ndarray:
        """Examples by relation."""
        return np.asarray(self.quotas.sum(0))

    def assign_shards(self, table: pa.Table) -> pa.Table:
        """A rare relation goes to few shards, so that its examples find positives there."""
        examples = examples_in(table)
        bucket, relation, rank, key = (
            examples[column].to_numpy() for column in ("group", "relation", "rank", "key")
        )
        spread = (self.kept // _FEWEST_OF_A_RELATION_PER_SHARD).clip(1, self.shards)
        first_shard = (scramble(relation) % self.shards).astype(np.int64)
        shard = (first_shard + key % spread[relation]) % self.shards
        return with_column(examples, "group", shard).filter(rank < self.quotas[bucket, relation])


def _sorted(table: pa.Table, *columns: str) -> pa.Table:
    return table.sort_by([(column, "ascending") for column in columns])
