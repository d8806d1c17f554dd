import json
from collections import Counter

import pytest

from kshot import InputError
from kshot.data_pipeline.corpus.graph import Graph
from kshot.data_pipeline.corpus.pieces import Piece
from kshot.data_pipeline.readers.graph import graph_parts
from kshot.data_pipeline.records import Description, Entity, Triple
from tests.data_pipeline.readers.test_documents import as_parquet, whole

TRIPLES = [Triple("Q1", "P1", "Q2"), Triple("Q2", "part, of", "Q3")]
ENTITIES = [Entity("Q1", ['"Weird Al" Yankovic', "Y., Al"]), Entity("Q2", ["NA"])]


def records(file, holds="triples", language="en"):
    return whole(graph_parts(file, holds, language))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", '\ufeffQ1\tP1\tQ2\t\r\n\t\t\r\n\r\n"Q2"\t part, of \t"Q3"\r\n'),
        ("t.csv", 'Q1,P1,Q2\nQ2,"part, of",Q3'),
        ("t.csv", "My graph\n\nHead ID;Tail ID;Relation;Year\nQ1;Q2;P1;1\nQ2;Q3;part, of;2\n"),
        ("t.csv", 'Source,Target,Type,Label\rQ1,Q2,"two\rlines",P1\rQ2,Q3,Directed,"part, of"'),
        ("t.txt", "Exported today\nQ1|P1|Q2\nQ2|part, of|Q3\n"),
        (
            "t.parquet",
            as_parquet(object=["Q2", "Q3"], subject=["Q1", "Q2"], predicate=["P1", "part, of"]),
        ),
    ],
)
def test_triples_are_the_same_however_they_are_saved(saved, name, content):
    assert records(saved(content, name)) == TRIPLES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.tsv", 'Q1\t"Weird Al" Yankovic\t\tY., Al\nQ2\tNA\n'),
        ("e.csv", 'id,note,name,alias 1\nQ1,person,"""Weird Al"" Yankovic","Y., Al"\nQ2,x,NA,\n'),
        (
            "e.parquet",
            as_parquet(
                id=["Q1", "Q2"], label=['"Weird Al" Yankovic', "NA"], aliases=[["Y., Al"], []]
            ),
        ),
    ],
)
def test_names_are_the_same_however_they_are_saved(saved, name, content):
    assert records(saved(content, name), "entities") == ENTITIES


def test_with_no_entity_file_the_triples_hold_names(saved):
    found = records(saved("Ada,born in,London\n"), "triples of names")
    assert found[1:] == [Entity("Ada", ["Ada"]), Entity("London", ["London"])]


@pytest.mark.parametrize(
    ("holds", "content", "message"),
    [
        ("triples", "a\tb\tc\n\na,b,c\n", r"input.txt:3: expected head"),
        ("triples", "a\tb\tc\na\tb\tc\td\n", r"input.txt:2: expected head"),
        ("triples", "first,second,relation\na,b,c\n", "which column is which"),
        ("entities", "Q1\tA\nQ2;B\n", r"input.txt:2: expected an id"),
        ("entities", b"Q1\tA\nQ2\tZo\xeb\n", r"input.txt:2: not UTF-8"),
    ],
)
def test_a_broken_line_is_named(saved, holds, content, message):
    with pytest.raises(InputError, match=message):
        records(saved(content), holds)


def test_a_cut_off_wikidata_dump_is_refused_and_a_whole_one_read(sample, saved):
    with pytest.raises(InputError, match="cut off"):
        records(head := sample("wikidata_json/latest*"))
    text = head.read().decode().rstrip(",\n") + "\n]"
    raw, found = json.loads(text), records(saved(text), language="de")
    entities = [each for each in found if isinstance(each, Entity)]
    assert [each.id for each in entities] == [each["id"] for each in raw]
    assert (entities[0].names[0], entities[0].page) == ("Schottland", "Schottland")
    claims = [c for item in raw for group in item["claims"].values() for c in group]
    snaks = [claim["mainsnak"] for claim in claims if claim["rank"] != "deprecated"]
    items = [s for s in snaks if s.get("datatype") == "wikibase-item" and s["snaktype"] == "value"]
    assert len(found) - len(entities) == len(items) > 100
    assert Triple("Q22", "P36", "Q23436") in found


def test_a_dump_with_no_labels_says_so(sample):
    found = records(sample("wikidata_json/sample*"))
    with pytest.raises(InputError, match=r"a dump's names are those in corpus\.language"):
        Graph.build([Piece.of(found)], [])


def test_truthy_triples_give_statements_and_escaped_labels(sample, saved):
    found = records(sample("wikidata_truthy/*"), language="ja")
    assert Counter(map(type, found)) == {Triple: 8, Entity: 1}
    assert (found[0], found[-1]) == (("Q31", "P1344", "Q1088364"), Entity("Q31", ["ベルギー"]))
    line = (
        '<http://www.wikidata.org/entity/P1> <http://schema.org/description> "é \\"a\\" 東"@en .\n'
    )
    assert records(saved(line, "t.nt")) == [Description("P1", 'é "a" 東')]
    with pytest.raises(InputError, match=":2: cut off"):
        records(saved(line + line[:50], "t.nt"))


def test_wikidata5m_is_read_as_it_comes(sample):
    triples = records(file := sample("wikidata5m/valid*"))
    assert triples == [tuple(line.split("\t")) for line in file.read().decode().splitlines()]
    entities = records(sample("wikidata5m/entity*"), "entities")
    assert (len(entities), entities[0]) == (
        3,
        Entity("Q5196650", ["Cut Your Hair", "cut your hair"]),
    )
