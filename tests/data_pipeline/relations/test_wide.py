import numpy as np
import pytest

from kshot.configs.loading import load_settings
from kshot.data_pipeline.readers.relation_file import marked_example
from kshot.data_pipeline.relations.episodes import ExamplePool
from kshot.data_pipeline.relations.negatives import hard_negatives
from kshot.data_pipeline.relations.wide import WideBatches
from tests.plain import rows_of
from tests.tiny import encoding_of


def batches_of(model, examples, unrelated=(), **keys):
    pool = ExamplePool(examples, encoding_of(model, 128), {}, "relations")
    settings = load_settings("relations", {"output": "-", "finetune": keys}).finetune
    return pool, WideBatches(pool, unrelated, settings, seed=0)


def test_hard_negatives_swap_or_replace_but_spare_a_list():
    example = marked_example("Then {Bo Li}, Al and Cy founded [Acme] with help from Di Wu.", "r")
    found = [
        (pair.text[slice(*pair.head)], pair.text[slice(*pair.tail)])
        for pair in hard_negatives(example)
    ]
    assert found[0] == ("Bo Li", "Acme")
    assert sorted(found[1:]) == [
        ("Acme", "Di Wu"),
        ("Al", "Bo Li"),
        ("Cy", "Bo Li"),
        ("Di Wu", "Bo Li"),
    ]


@pytest.mark.parametrize("way", [5, 12, 30])
def test_each_slot_has_a_support_a_bare_query_and_a_description_of_one_relation(
    bert, examples, way
):
    pool, batches = batches_of(bert, examples, way=way, negatives=3, description_dropout=0)
    batch = batches(1, 0, 1)
    rows = rows_of(batch.sequences, batch.sequences.ids)
    assert len(rows) == 3 * way + 3
    assert len(set(batch.labels[:way])) == min(way, 12)
    for slot, label in enumerate(batch.labels[:way]):
        own = np.flatnonzero(pool.labels == label)
        assert rows[slot] in [pool.encode(i, prompted).ids for i in own for prompted in (0, 1)]
        assert rows[way + slot] in [pool.encode(i, False).ids for i in own]
        assert rows[2 * way + slot] == pool.describe(label).ids
    parts = [batches(1, rank, 4).sequences.ids for rank in range(4)]
    np.testing.assert_array_equal(np.concatenate(parts), batch.sequences.ids)


def test_a_labelled_pair_is_never_a_negative(bert):
    marked = [
        "so [Al] wed {Bo} in Rome",
        "so {Al} wed [Bo] in Rome",
        "so [Al] wed Bo in {Rome}",
        "so Al wed [Bo] in {Rome}",
    ]
    examples = [marked_example(text, "wed" if n < 2 else "in") for n, text in enumerate(marked)]
    pool, batches = batches_of(bert, examples, way=2, negatives=50)
    packed = batches(1, 0, 1).sequences
    related = [pool.encode(index, False).ids for index in range(4)]
    assert not any(row in related for row in rows_of(packed, packed.ids)[6:])
