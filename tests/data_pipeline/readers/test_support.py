import pytest

from kshot import InputError
from kshot.data_pipeline.readers.entities import read_entities
from kshot.data_pipeline.readers.support import read_relations
from kshot.data_pipeline.records import Example, Relation, Wording

WRITTEN = """\ufeff# My relations\r

## wed\r
Description: married: at any time
HEAD: PER, Person
symmetric: Yes
* {Zoë} wed [Bo] \\[1\\] in C:\\x
#1 fan [Al] wed {Cy}

## rival
"""


def test_a_file_as_a_person_writes_it(saved):
    examples = (
        Example("Zoë wed Bo [1] in C:\\x", (8, 10), (0, 3), "wed"),
        Example("#1 fan Al wed Cy", (7, 9), (14, 16), "wed"),
    )
    assert read_relations(saved(WRITTEN), {"rival": Wording("foe")}) == [
        Relation("wed", Wording("", "married: at any time"), examples, ("PER", "Person"), (), True),
        Relation("rival", Wording("foe")),
    ]


def test_headings_alone_are_relations_unless_they_say_none(saved):
    assert read_relations(saved("# a\n# b\n# No relation"), {}) == [Relation("a"), Relation("b")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Al wed Bo", r"needs one \[head\]"),
        ("[Al] wed {Bo} [1]", "backslash"),
        ("[ ] wed {Bo}", "empty"),
        ("]Al[ wed {Bo}", "empty"),
        ("symmetric: maybe", "yes or no"),
        ("# Wed", "twice"),
    ],
)
def test_a_mistake_names_its_line(saved, line, message):
    with pytest.raises(InputError, match=f"input.txt:3: .*{message}"):
        read_relations(saved(f"# wed\n\n{line}"), {})


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.txt",
            "Washington, D.C.\n\nAl\n",
            [("Washington, D.C.",) * 2 + ("",), ("Al", "Al", "")],
        ),
        ("a.csv", "Name\nAl\nBo\n", [("Al", "Al", ""), ("Bo", "Bo", "")]),
        ("a.csv", "People\nName;Type\nAl;PER\n", [("Al", "Al", "PER")]),
        ("a.csv", "type,id,name\nPER,Q1,Al\n", [("Q1", "Al", "PER")]),
        ("a.csv", "Al,PER\nAcme,ORG\n", [("Al", "Al", "PER"), ("Acme", "Acme", "ORG")]),
        ("a.csv", "entity,type\nAl,drug\n", [("Al", "Al", "drug")]),
        ("a.csv", "id,label\nQ1,Al\n", [("Q1", "Al", "")]),
        ("a.txt", "Q1\tAl\n", [("Q1", "Al", "")]),
    ],
)
def test_an_entity_list_needs_only_names(saved, name, content, expected):
    found = read_entities(saved(content, name), "en")
    assert [(entity.id, *entity.names, entity.type) for entity in found] == expected
