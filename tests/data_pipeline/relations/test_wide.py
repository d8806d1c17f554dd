import numpy as np
import pytest

from kshot.configs.loading import load_settings
from kshot.data_pipeline.readers.relation_file import marked_example
from kshot.data_pipeline.relations.encoding import ALIKE_MARKERS, Tokenized
from kshot.data_pipeline.relations.episodes import ExamplePool
from kshot.data_pipeline.relations.negatives import other_pairs
from kshot.data_pipeline.relations.phrases import Phrases
from kshot.data_pipeline.relations.wide import WideBatches, inverse_relations
from tests.plain import rows_of
from tests.tiny import encoding_of


def batches_of(model, examples, unrelated=(), **keys):
    pool = ExamplePool(examples, encoding_of(model, 128, ALIKE_MARKERS), {}, "relations")
    settings = load_settings("relations", {"output": "-", "finetune": keys}).finetune
    return pool, WideBatches(pool, unrelated, settings, seed=0)


def test_other_pairs_replace_one_side_but_spare_a_list():
    example = marked_example("Then {Bo Li}, Al and Cy founded [Acme] with help from Di Wu.", "r")
    found = [
        (pair.text[slice(*pair.head)], pair.text[slice(*pair.tail)])
        for pair in other_pairs(example)
    ]
    assert sorted(found) == [
        ("Acme", "Di Wu"),
        ("Al", "Bo Li"),
        ("Cy", "Bo Li"),
        ("Di Wu", "Bo Li"),
    ]


@pytest.mark.parametrize("way", [5, 12, 30])
def test_each_slot_has_a_support_a_bare_query_and_a_description_of_one_relation(
    bert, examples, way
):
    unrelated = [marked_example("[Al] saw {Rome}", None)]
    keys = {"way": way, "negatives": 3, "description_dropout": 0}
    pool, batches = batches_of(bert, examples, unrelated, **keys)
    batch = batches(1, 0, 1)
    rows = rows_of(batch.sequences, batch.sequences.ids)
    assert len(rows) == 4 * way + 3
    assert len(set(batch.labels[:way])) == min(way, 12)
    for slot, label in enumerate(batch.labels[:way]):
        own = np.flatnonzero(pool.labels == label)
        assert rows[slot] in [pool.encode(i, prompted).ids for i in own for prompted in (0, 1)]
        assert rows[way + slot] in [pool.encode(i, False).ids for i in own]
        assert rows[2 * way + slot] == pool.describe(label).ids
        assert set(rows[3 * way + slot]) <= {*rows[way + slot], *rows[2 * way + slot]}
    parts = [batches(1, rank, 4).sequences.ids for rank in range(4)]
    np.testing.assert_array_equal(np.concatenate(parts), batch.sequences.ids)


def test_a_phrase_is_what_leads_to_the_second_mention_or_else_the_tail(bert):
    encoding, rng = encoding_of(bert), np.random.default_rng(0)
    phrases = Phrases([Tokenized(list(range(100, 150)), (0, 1), (1, 2))], encoding)

    def drawn(between):
        ids = [200, *between, 201]
        sentence = Tokenized(ids, head=(len(ids) - 1, len(ids)), tail=(0, 1))
        rows = (phrases.draw(rng, sentence).ids for _ in range(40))
        return {tuple(row[1:-8]) for row in rows}  # less the colon and the blank pair

    assert drawn([300, 101, 102, 301, 103, 104]) == {(101, 102, 301, 103, 104), (200,)}
    assert drawn([101, 102]) == drawn([]) == {(200,)}


def test_a_labelled_pair_is_never_a_negative_in_either_direction(bert):
    marked = {
        "so [Al] wed {Bo} in Rome, said Cy": "wed",
        "so {Al} wed [Bo] in Rome, said Cy": "wed",
        "so [Al] wed Bo in {Rome}, said Cy": "in",
        "so Al wed [Bo] in {Rome}, said Cy": "in",
        "so {Al} wed Bo in [Rome], said Cy": "hosted",
    }
    examples = [marked_example(*each) for each in marked.items()]
    pool, batches = batches_of(bert, examples, [examples[3].reverse()], way=20, negatives=20)
    packed = batches(1, 0, 1).sequences
    related = [pool.encode(index, False).ids for index in range(5)]
    negatives = rows_of(packed, packed.ids)[80:]
    assert negatives
    assert not any(row in related for row in negatives)
    assert np.argwhere(inverse_relations(pool)).tolist() == [[0, 0], [1, 2], [2, 1]]


def test_a_sample_of_a_corpus_needs_fewer_reverses_to_show_symmetry(bert):
    marked = ["{Al} wed [Bo] 0", *(f"[Al] wed {{Bo}} {number}" for number in range(40))]
    pool, _ = batches_of(bert, [marked_example(each, "wed") for each in marked], [])
    assert (inverse_relations(pool).item(), inverse_relations(pool, 0.05).item()) == (False, True)
