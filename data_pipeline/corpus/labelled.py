"""Labelled relations as a corpus for pre-training, with no graph and no alignment."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from kshot.data_pipeline.corpus.alignment import example_table
from kshot.data_pipeline.corpus.arrays import text_hashes
from kshot.data_pipeline.records import Example


def labelled_table(
    examples: Sequence[Example],
    relations: Sequence[str],
    excluded: Collection[str],
    held_out: np.ndarray,
    seed: int,
) -> pa.Table:
    """The rules are those of alignment. An entity is known by its mention's words."""

    def pair(example: Example) -> tuple[str, str]:
        return example.text[slice(*example.head)], example.text[slice(*example.tail)]

    barred = {ends for e in examples if e.relation in excluded for ends in (pair(e), pair(e)[::-1])}
    labels = Counter(example[:3] for example in set(examples))
    counts, kept = Counter(pairs=len(examples)), []
    for example in examples:
        if pair(example) in barred:
            counts["drops/excluded_relation"] += 1
        elif labels[example[:3]] > 1:
            counts["drops/several_relations"] += 1
        else:
            kept.append(example)
    numbers = {relation: number for number, relation in enumerate(relations)}
    return example_table(
        [example.text for example in kept],
        list(np.array([(*each.head, *each.tail) for each in kept], np.int32).reshape(-1, 4).T),
        np.array([numbers[str(example.relation)] for example in kept], np.int32),
        text_hashes(["\t".join(pair(example)) for example in kept]),
        held_out,
        seed,
        counts,
    )
