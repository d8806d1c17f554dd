"""K-shot training and dev sets, drawn as LM-BFF drew its own."""

import csv
import io
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from kshot.data_pipeline.records import Row


def draw_split(
    classes: Sequence[Hashable], shots: int, dev_shots: int, seed: int
) -> tuple[list[int], list[int]]:
    """Row numbers for training and for dev: one shuffle, then each class's first rows."""
    by_class = defaultdict(list)
    for row in (
        np.random.RandomState(seed).permutation(len(classes)).tolist()
    ):  # the authors' generator
        by_class[classes[row]].append(row)
    train = [row for rows in by_class.values() for row in rows[:shots]]
    dev = [row for rows in by_class.values() for row in rows[shots : shots + dev_shots]]
    return train, dev


def table_text(rows: Sequence[Row], separator: str) -> str:
    """Tabs are written as GLUE has them, with no quoting, unless a cell holds a tab or a line."""
    if separator == "\t" and not any(
        {"\t", "\n"} & set(cell) for row in rows for cell in row.cells
    ):
        return "".join("\t".join(row.cells) + "\n" for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(row.cells for row in rows)
    return text.getvalue()
