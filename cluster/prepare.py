"""Preparation on Ray Data: align, shuffle by entity pair, thin, shuffle by shard, write."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import ray
from ray.data import DataContext, Dataset, Datasource, ReadTask
from ray.data.block import BlockMetadata
from ray.data.context import ShuffleStrategy

from kshot.cluster.failures import unwrapping_input_errors
from kshot.configs.errors import InputError
from kshot.configs.relations import Corpus
from kshot.data_pipeline.corpus import selection
from kshot.data_pipeline.corpus.alignment import Aligner
from kshot.data_pipeline.corpus.shards import (
    MANIFEST,
    Manifest,
    ShardEntry,
    ShardWriter,
    TokenizerEntry,
)
from kshot.data_pipeline.corpus.tables import count_rows, counts_in
from kshot.data_pipeline.readers.documents import read_documents
from kshot.data_pipeline.relations.encoding import RelationEncoding
from kshot.data_pipeline.storage import Location
from kshot.trainer.progress import OnProgress, Progress

_BLOCK_CHARACTERS = 1_000_000


def write_shards(
    folder: Location,
    documents: Location,
    aligner: Aligner,
    encoding: RelationEncoding,
    settings: Corpus,
    on_progress: OnProgress,
) -> Manifest:
    """The driver sees counts only. Between steps, examples wait in Ray's object store."""
    graph = aligner.graph
    with unwrapping_input_errors():
        on_progress(Progress("align", 0, None))
        examples, counts = _aligned(documents, aligner)
        on_progress(Progress("select", 0, None))
        examples = _thinned(examples, counts.pop("aligned"), settings.max_per_pair)
        counts.update(counts_in(_collect(examples, count_rows)))
        census = _collect(examples, selection.census)
        plan = selection.ShardPlan.of(
            census, len(graph.relations), settings.max_per_relation, settings.shard_size
        )

        by_size = sorted(zip(graph.relations, plan.kept.tolist(), strict=True), key=_largest_first)
        relations = {relation: size for relation, size in by_size if size}
        labels = {relation: label for label, relation in enumerate(relations)}
        writer = ShardWriter(folder, encoding, graph.relations, labels, aligner.seed)
        shards = _written(examples, plan, writer, on_progress)

    dropped = sorted(name for name in counts if name.startswith("drops/"))
    drops = {name.removeprefix("drops/"): counts.pop(name) for name in dropped}
    drops["relation_cap"] = counts["pairs"] - sum(drops.values()) - sum(relations.values())
    manifest = Manifest(
        examples=sum(relations.values()),
        counts=dict(sorted(counts.items())),
        drops=drops,
        excluded_relations=graph.excluded,
        relations=relations,
        tokenizer=TokenizerEntry(name=encoding.name, checksum=encoding.checksum),
        shards=shards,
    )
    (folder / MANIFEST).write_json(manifest.model_dump())
    return manifest


def _aligned(documents: Location, aligner: Aligner) -> tuple[Dataset, Counter[str]]:
    aligned = _map(_read(documents), partial(_align, [ray.put(aligner)]), rows=1).materialize()
    aligned.context.target_max_block_size = DataContext.get_current().target_max_block_size
    counts = counts_in(_collect(aligned, count_rows))
    counts.update(aligner.graph.counts)
    if not counts["aligned"]:
        found = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        raise InputError(f"{documents} gives no example ({found})")
    return aligned, counts


def _thinned(aligned: Dataset, size: int, max_per_pair: int) -> Dataset:
    assign = partial(selection.assign_buckets, buckets=math.ceil(size / selection.BUCKET_EXAMPLES))
    bucketed = _map(aligned, assign, rows=selection.BUCKET_EXAMPLES)
    thin = partial(selection.thin_bucket, max_per_pair=max_per_pair)
    thinned: Dataset = _map_groups(bucketed, thin).materialize()
    return thinned


def _written(
    examples: Dataset, plan: selection.ShardPlan, writer: ShardWriter, on_progress: OnProgress
) -> list[ShardEntry]:
    shards = []
    on_progress(Progress("write shards", 0, plan.shards))
    for row in _map_groups(_map(examples, plan.assign_shards), partial(_write, writer)).iter_rows():
        shards.append(ShardEntry.model_validate_json(row["entry"]))
        on_progress(Progress("write shards", len(shards), plan.shards))
    return sorted(shards, key=lambda shard: shard.file)


def _largest_first(relation: tuple[str, int]) -> tuple[int, str]:
    return -relation[1], relation[0]


def _align(aligner: list["ray.ObjectRef[Aligner]"], documents: pa.Table) -> pa.Table:
    # The graph's arrays are mapped from the node's object store, not copied.
    return ray.get(aligner[0])(documents["texts"][0].as_py())


def _write(writer: ShardWriter, shard: pa.Table) -> pa.Table:
    return pa.table({"entry": [writer(shard).model_dump_json()]})


class _Documents(Datasource):
    """One task streams the file, and hands on rows of many documents for other tasks to align."""

    def __init__(self, file: Location) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._file = file

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [ReadTask(self._blocks, unknown)]

    def _blocks(self) -> Iterator[pa.Table]:
        texts, characters = [], 0
        for text in read_documents(self._file):
            texts.append(text)
            characters += len(text)
            if characters >= _BLOCK_CHARACTERS:
                yield pa.table({"texts": [texts]})
                texts, characters = [], 0
        if texts:
            yield pa.table({"texts": [texts]})


def _read(file: Location) -> Dataset:
    documents: Dataset = ray.data.read_datasource(_Documents(file), override_num_blocks=1)
    documents.context.target_max_block_size = 4 * _BLOCK_CHARACTERS
    documents.context.enable_progress_bars = False
    # The default shuffle starts actors, which a small corpus would spend most of its time on.
    documents.context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    return documents


def _map(
    dataset: Dataset, step: Callable[[pa.Table], pa.Table], rows: int | None = None
) -> Dataset:
    """Setting `rows` also keeps Ray from fusing the step into the single task that reads."""
    return dataset.map_batches(step, batch_format="pyarrow", batch_size=rows)


def _map_groups(dataset: Dataset, step: Callable[[pa.Table], pa.Table]) -> Dataset:
    return dataset.groupby("group").map_groups(step, batch_format="pyarrow")


def _collect(dataset: Dataset, summarize: Callable[[pa.Table], pa.Table]) -> pa.Table:
    return pa.concat_tables(
        _map(dataset, summarize).iter_batches(batch_format="pyarrow", batch_size=None)
    )
