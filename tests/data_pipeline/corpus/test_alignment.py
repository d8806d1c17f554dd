import pytest

from kshot import InputError
from kshot.data_pipeline.corpus.alignment import Aligner, held_out_keys
from kshot.data_pipeline.corpus.graph import Graph
from kshot.data_pipeline.corpus.pieces import Piece
from kshot.data_pipeline.corpus.tables import counts_in, examples_in
from kshot.data_pipeline.readers.links import linked_document
from kshot.data_pipeline.records import Document, Entity, Redirect, Triple

ENTITIES = [
    Entity("ada", ["Ada Lovelace", "Lovelace"]),
    Entity("london", ["London"]),
    Entity("cambridge-uk", ["Cambridge"]),
    Entity("cambridge-us", ["Cambridge"]),
    Entity("mit", ["MIT"]),
    Entity("zoe", ["Zoë"]),
]


def align(text, *facts, excluded=(), held_out=(), more=()):
    document = Document(text) if isinstance(text, str) else text
    graph = Graph.build(
        [Piece.of([*ENTITIES, *more]), Piece.of(Triple(*f.split()) for f in facts)], excluded
    )
    table = Aligner(graph, held_out_keys(held_out, "en"), "en", seed=0)([document])
    examples = [
        (
            row["text"][row["head_start"] : row["head_end"]],
            graph.relations[row["relation"]],
            row["text"][row["tail_start"] : row["tail_end"]],
        )
        for row in examples_in(table).to_pylist()
    ]
    return examples, +counts_in(table)


def test_the_graph_sets_the_direction_and_aliases_count():
    examples, _ = align("😀 London was home to Lovelace.", "ada lived london")
    assert examples == [("Lovelace", "lived", "London")]


def test_a_pair_needs_one_sentence():
    examples, counts = align("Ada Lovelace wrote notes. London is large.", "ada lived london")
    assert (examples, counts["sentences"], counts["mentions"]) == ([], 2, 2)


def test_decomposed_accents_match():
    assert align("Zoe\u0308 left London.", "zoe left london")[0] == [("Zoë", "left", "London")]


def test_the_graph_settles_an_ambiguous_name():
    examples, _ = align("MIT is in Cambridge.", "mit in cambridge-us", "ada saw cambridge-uk")
    assert examples == [("MIT", "in", "Cambridge")]


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        (["mit in cambridge-us", "mit twinned cambridge-uk"], "ambiguous_names"),
        (["mit in cambridge-us", "mit founded_in cambridge-us"], "several_relations"),
    ],
)
def test_no_fact_becomes_its_own_negative(facts, reason):
    examples, counts = align("MIT is in Cambridge.", *facts)
    assert (examples, counts[f"drops/{reason}"]) == ([], 1)


def test_a_triple_listed_twice_is_one_relation():
    assert len(align("MIT is in Cambridge.", *["mit in cambridge-us"] * 2)[0]) == 1


def test_an_excluded_relation_takes_its_inverse_along():
    facts = "mit in cambridge-us", "cambridge-us has mit"
    examples, counts = align("MIT is in Cambridge.", *facts, excluded={"in"})
    assert (examples, counts["drops/excluded_relation"]) == ([], 2)


def test_a_tokenized_evaluation_sentence_is_recognized():
    held_out = ["Lovelace 's home was london . She wrote ."]
    examples, counts = align("Lovelace's home was London.", "ada lived london", held_out=held_out)
    assert (examples, counts["drops/evaluation_sentence"]) == ([], 1)


def test_of_repeated_mentions_the_closest_pair_stays():
    examples, counts = align("Ada Lovelace wrote that Lovelace loved London.", "ada lived london")
    assert (examples, counts["drops/repeated_mention"]) == ([("Lovelace", "lived", "London")], 1)


def test_a_list_is_not_a_sentence():
    examples, counts = align("Lovelace and London " * 60, "ada lived london")
    assert (examples, counts["sentences_too_long"]) == ([], 1)


@pytest.mark.parametrize("text", ["", " \n", "Nothing to see."])
def test_text_with_no_names_gives_nothing(text):
    assert align(text, "ada lived london")[0] == []


def test_columns_in_the_wrong_order_are_refused():
    with pytest.raises(InputError, match="head id, relation and tail id"):
        align("Text.", "ada london lived")


def test_a_link_says_which_entity_is_meant():
    pages = [Entity("cambridge-us", [], "Cambridge, Massachusetts"), Redirect("Tech", "MIT")]
    pieces = [("😀 First one.  ", None), (" The school", "tech"), (" is in ", None)]
    pieces += [("Cambridge", "Cambridge,_Massachusetts#Economy"), (".", None)]
    facts = "mit in cambridge-us", "mit rival cambridge-uk"
    examples, counts = align(linked_document(pieces), *facts, more=pages)
    assert (examples, counts["links_to_entities"]) == ([("The school", "in", "Cambridge")], 2)
    assert align("Tech is in Cambridge.", facts[0], more=pages)[0] == [("Tech", "in", "Cambridge")]
