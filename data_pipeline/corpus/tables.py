"""The Arrow table that flows through preparation: examples, and rows that only carry a count.

Counts travel with the data, so a task that is retried is still counted once.
"""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

SPAN_COLUMNS = ("head_start", "head_end", "tail_start", "tail_end")
SCHEMA = pa.schema(
    {
        "text": pa.large_string(),
        **dict.fromkeys(SPAN_COLUMNS, pa.int32()),
        "relation": pa.int32(),
        "pair": pa.int64(),  # the two entities, hashed
        "key": pa.int64(),  # sentence, pair and seed, hashed: an identity and a random order
        "group": pa.int64(),  # where the next shuffle sends the row
        "rank": pa.int64(),  # its place among its group's examples of its relation
        "counter": pa.string(),
        "count": pa.int64(),
    }
)


def table_of(**columns: object) -> pa.Table:
    """Columns that are not given are null."""
    given = pa.table(columns)
    absent = {field.name: pa.nulls(len(given), field.type) for field in SCHEMA}
    return pa.table(absent | columns, schema=SCHEMA)


def with_column(table: pa.Table, name: str, values: object) -> pa.Table:
    field = SCHEMA.field(name)
    return table.set_column(SCHEMA.get_field_index(name), field, pa.array(values, field.type))


def with_counts(examples: pa.Table, counts: Mapping[str, int]) -> pa.Table:
    return pa.concat_tables([examples, table_of(counter=list(counts), count=list(counts.values()))])


def examples_in(table: pa.Table) -> pa.Table:
    return table.filter(pc.is_null(table["counter"]))


def count_rows(table: pa.Table) -> pa.Table:
    return table.select(["counter", "count"]).drop_null()


def counts_in(table: pa.Table) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in count_rows(table).to_pylist():
        counts[row["counter"]] += row["count"]
    return counts
