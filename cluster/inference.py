"""Applying a model to a stream of batches on Ray Data, with one actor for each GPU or node."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import ray

from kshot.cluster.failures import unwrapping_input_errors
from kshot.cluster.nodes import Capacity
from kshot.cluster.reading import streamed

T = TypeVar("T")
R = TypeVar("R")

_BLOCK_BYTES = 1 << 14


def map_in_order(batches: Callable[[], Iterator[T]], work: Callable[[T], R]) -> Iterator[R]:
    """`work` is copied to each actor once. What is pickled here is never a user's file."""
    capacity = Capacity.now()
    actors = max(1, capacity.limit if capacity.kind == "GPU" else len(capacity.by_node))
    share = capacity.share(actors)
    # The reader takes no core, as the actors may hold them all.
    rows = streamed([partial(_rows, batches)], _BLOCK_BYTES, num_cpus=0)
    rows.context.execution_options.preserve_order = True
    results = rows.map_batches(
        _Actor,
        fn_constructor_args=[work],
        batch_format="pyarrow",
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors),
        num_cpus=share.get("CPU", 0),
        num_gpus=share.get("GPU", 0),
    )
    with unwrapping_input_errors():
        for row in results.iter_rows():
            yield pickle.loads(row["result"])


def _rows(batches: Callable[[], Iterator[Any]]) -> Iterator[pa.Table]:
    return (pa.table({"batch": [pickle.dumps(batch)]}) for batch in batches())


class _Actor:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def __call__(self, rows: pa.Table) -> pa.Table:
        results = (self._work(pickle.loads(batch)) for batch in rows["batch"].to_pylist())
        return pa.table({"result": list(map(pickle.dumps, results))})
