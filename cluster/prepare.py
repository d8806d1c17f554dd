"""From examples to shards on Ray Data: shuffle by entity pair, thin, shuffle by shard, write.

The driver sees counts only. Between steps, examples wait in Ray's object store.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial

import pyarrow as pa
from ray.data import Dataset

from kshot.cluster.failures import unwrapping_input_errors
from kshot.cluster.reading import restore_block_size
from kshot.data_pipeline.corpus import selection
from kshot.data_pipeline.corpus.shards import ShardEntry, ShardWriter
from kshot.data_pipeline.corpus.tables import SCHEMA, count_rows, counts_in
from kshot.trainer.progress import OnProgress, Progress


def computed(examples: Dataset) -> tuple[Dataset, Counter[str]]:
    with unwrapping_input_errors():
        examples = examples.materialize()
    restore_block_size(examples)
    return examples, counts_in(_collect(examples, count_rows))


def thinned(examples: Dataset, size: int, max_per_pair: int) -> Dataset:
    assign = partial(selection.assign_buckets, buckets=math.ceil(size / selection.BUCKET_EXAMPLES))
    bucketed = _map(examples, assign, rows=selection.BUCKET_EXAMPLES)
    return _map_groups(bucketed, partial(selection.thin_bucket, max_per_pair=max_per_pair))


def census(examples: Dataset) -> pa.Table:
    return _collect(examples, selection.census)


def write_shards(
    examples: Dataset, plan: selection.ShardPlan, writer: ShardWriter, on_progress: OnProgress
) -> list[ShardEntry]:
    shards = []
    on_progress(Progress("write shards", 0, plan.shards))
    written = _map_groups(_map(examples, plan.assign_shards), partial(_write, writer))
    with unwrapping_input_errors():
        for row in written.iter_rows():
            shards.append(ShardEntry.model_validate_json(row["entry"]))
            on_progress(Progress("write shards", len(shards), plan.shards))
    return sorted(shards, key=lambda shard: shard.file)


def _write(writer: ShardWriter, shard: pa.Table) -> pa.Table:
    return pa.table({"entry": [writer(shard).model_dump_json()]})


def _map(
    dataset: Dataset, step: Callable[[pa.Table], pa.Table], rows: int | None = None
) -> Dataset:
    return dataset.map_batches(step, batch_format="pyarrow", batch_size=rows)


def _map_groups(dataset: Dataset, step: Callable[[pa.Table], pa.Table]) -> Dataset:
    return dataset.groupby("group").map_groups(step, batch_format="pyarrow")


def _collect(dataset: Dataset, summarize: Callable[[pa.Table], pa.Table]) -> pa.Table:
    batches = _map(dataset, summarize).iter_batches(batch_format="pyarrow", batch_size=None)
    return pa.concat_tables(list(batches) or [summarize(SCHEMA.empty_table())])
