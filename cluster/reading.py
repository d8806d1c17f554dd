"""Reading large files on Ray Data: one task cuts a file into parts, and all tasks parse them."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import ray
from ray.data import DataContext, Dataset, Datasource, ReadTask
from ray.data.block import BlockMetadata
from ray.data.context import ShuffleStrategy

from kshot.cluster.failures import unwrapping_input_errors
from kshot.data_pipeline.corpus.alignment import Aligner
from kshot.data_pipeline.corpus.pieces import Piece
from kshot.data_pipeline.corpus.tables import with_counts
from kshot.data_pipeline.readers.parts import PART_BYTES, Part, read_parts
from kshot.trainer.progress import OnProgress, Progress

Cut = Callable[[], Iterator[Part[Any]]]
"""Cuts one file into parts. What is pickled here is those, and never a user's file."""

_MOST_READERS = 64


def read_pieces(files: Sequence[Cut], on_progress: OnProgress) -> list[Piece]:
    pieces = []
    with unwrapping_input_errors():
        for row in _parsed(files, _piece).iter_rows():
            pieces.append(pickle.loads(row["piece"]))
            on_progress(Progress("read the graph", len(pieces), None))
    return pieces or [Piece.of([])]


def aligned_documents(files: Sequence[Cut], aligner: Aligner) -> Dataset:
    return _parsed(files, partial(_align, [ray.put(aligner)]))


def from_table(table: pa.Table) -> Dataset:
    return _configured(
        ray.data.from_arrow([pa.table(batch) for batch in table.to_batches(100_000)])
    )


def _piece(parts: list[Part[Any]]) -> pa.Table:
    return pa.table({"piece": [pickle.dumps(Piece.of(*read_parts(parts)))]})


def _align(aligner: list["ray.ObjectRef[Aligner]"], parts: list[Part[Any]]) -> pa.Table:
    documents, counts = read_parts(parts)
    # The graph's arrays are mapped from the node's object store, not copied.
    return with_counts(ray.get(aligner[0])(documents), counts)


def _parsed(files: Sequence[Cut], parse: Callable[[list[Part[Any]]], pa.Table]) -> Dataset:
    def parse_row(row: pa.Table) -> pa.Table:
        return parse(list(map(pickle.loads, row["parts"][0].as_py())))

    readers = min(len(files), _MOST_READERS)
    rows = streamed([partial(_rows, files[n::readers]) for n in range(readers)], 4 * PART_BYTES)
    # A batch size also keeps Ray from fusing this step into the few tasks that cut.
    return rows.map_batches(parse_row, batch_format="pyarrow", batch_size=1)


def streamed(
    readers: Sequence[Callable[[], Iterator[pa.Table]]], block_bytes: int, **resources: Any
) -> Dataset:
    """Each reader is one task, whose rows go on as soon as they fill a block."""
    source = _Readers(readers)
    rows = _configured(
        ray.data.read_datasource(source, override_num_blocks=len(readers), **resources)
    )
    rows.context.target_max_block_size = block_bytes
    return rows


def restore_block_size(dataset: Dataset) -> None:
    dataset.context.target_max_block_size = DataContext.get_current().target_max_block_size


def _configured(dataset: Dataset) -> Dataset:
    dataset.context.enable_progress_bars = False
    # The default shuffle starts actors, which a small corpus would spend most of its time on.
    dataset.context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    return dataset


class _Readers(Datasource):
    def __init__(self, readers: Sequence[Callable[[], Iterator[pa.Table]]]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._readers = readers

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [ReadTask(reader, unknown) for reader in self._readers]


def _rows(files: Sequence[Cut]) -> Iterator[pa.Table]:
    """Small files share a row."""
    row: list[bytes] = []
    size = 0
    for part in (part for cut in files for part in cut()):
        row.append(pickle.dumps(part))
        if (size := size + len(row[-1])) >= PART_BYTES // 2:
            yield pa.table({"parts": [row]})
            row, size = [], 0
    if row:
        yield pa.table({"parts": [row]})
