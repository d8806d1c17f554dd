import json
from collections import Counter

import pytest

from kshot import InputError
from kshot.data_pipeline.readers.relations import read_descriptions, read_examples
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.storage import Location

TOKENS = ["Zoë", "😀", "joined", "New", "York", "FC"]
EXAMPLE = Example("Zoë 😀 joined New York FC", (0, 3), (13, 21), "P1")
FEWREL = {"tokens": TOKENS, "h": ["zoë", "Q1", [[0]]], "t": ["new york", "Q2", [[3, 4], [5]]]}
OPENNRE = {"token": TOKENS, "h": {"pos": [0, 1]}, "t": {"pos": [3, 5]}, "relation": "P1"}
TACRED = {"subj_start": 0, "subj_end": 0, "obj_start": 3, "obj_end": 4}
DOCRED = {
    "sents": [["Hello", "York"], TOKENS],
    "vertexSet": [
        [{"sent_id": 1, "pos": [0, 1]}],
        [{"sent_id": n, "pos": p} for n, p in enumerate([[1, 2], [3, 5]])],
    ],
    "labels": [{"h": 0, "t": 1, "r": "P1"}],
}


def mentions(example):
    return example.text[slice(*example.head)], example.relation, example.text[slice(*example.tail)]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"P1": [FEWREL]}),
        "\ufeff" + json.dumps({"P1": [FEWREL | {"h": {"pos": [[0]]}, "relation": "P1"}]}),
        json.dumps(OPENNRE) + "\r\n\r\n",
        json.dumps(
            {"Text": EXAMPLE.text, "h": {"pos": [0, 3]}, "t": {"pos": [13, 21]}, "relation": "P1"}
        ),
        json.dumps([TACRED | {"token": TOKENS, "relation": "P1"}], indent=2),
        "# P1\n- [Zoë] 😀 joined {New York} FC\r\n",
        '7\t"<e2>Zoë</e2> 😀 joined <e1>New York</e1> FC"\r\nP1(e2,e1)\r\nComment: <e1>\r\n',
    ],
)
def test_every_layout_gives_the_same_example(saved, content):
    assert read_examples(saved(content)) == [EXAMPLE]


def test_docred_also_gives_the_pairs_that_are_unrelated(saved):
    reverse = Example(EXAMPLE.text, EXAMPLE.tail, EXAMPLE.head)
    assert read_examples(saved(json.dumps([DOCRED]))) == [EXAMPLE, reverse]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"P1": [,]}', r"input.txt:2: not valid JSON"),
        (json.dumps({"P1": [FEWREL, FEWREL | {"tokens": ["a"]}]}), "P1, item:2: .*outside"),
        (f"{json.dumps(OPENNRE)}\n{json.dumps(OPENNRE | {'h': 1})}", "input.txt:2: h: "),
        (f"{json.dumps(OPENNRE)}\n{json.dumps(OPENNRE)[:20]}", "input.txt:2: "),
        ('1\t"<e1>a</e1> <e2>b</e2>"\n2\t"<e1>a</e1> <e2>b</e2>"\nOther', ":1: .*no label"),
        ("text,label\n", "not JSON, nor SemEval"),
    ],
)
def test_a_broken_record_is_an_error_with_its_place(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_examples(saved(content))


def test_a_relation_has_a_name_a_description_or_both(saved):
    entries = {"a": ["name", "text"], "b": ["name", "No description defined"], "c": "plain"}
    expected = {"a": ("name", "text"), "b": ("name", ""), "c": ("", "plain")}
    assert read_descriptions(saved(json.dumps(entries))) == expected
    assert (
        read_descriptions(saved("id;name;Description\na;name;text\nb;name;\nc;;plain")) == expected
    )


def test_real_fewrel_spans_spell_their_entities(real_data):
    file = Location.of(real_data / "fewrel/val_wiki.json.gz")
    raw = [sentence for group in file.read_json().values() for sentence in group]
    examples = read_examples(file)
    assert len(examples) == 11_200
    for example, sentence in zip(examples, raw, strict=True):
        assert mentions(example)[2] == " ".join(sentence["tokens"][i] for i in sentence["t"][2][0])


def test_the_real_samples_are_read(sample):
    semeval = read_examples(sample("semeval2010/*"))
    relations = Counter(example.relation for example in semeval)
    assert (len(semeval), len(relations), relations[None]) == (8000, 10, 1410)
    assert mentions(semeval[0]) == ("elements", "Component-Whole", "configuration")

    opennre = read_examples(file := sample("opennre/*"))
    assert len(opennre) == file.read().count(b"\n")
    assert mentions(opennre[0]) == ("legs", "Component-Whole", "kangaroo")

    tacred = read_examples(file := sample("tacred/*"))
    assert (len(tacred), mentions(tacred[0])) == (len(file.read_json()), ("her", None, "Jake"))
    (example,) = read_examples(sample("cp/*"))
    assert mentions(example) == ("Ministry of Home Affairs", "P2388", "Home Minister")
    assert read_descriptions(sample("wikidata5m/relation*"))["P834"].name == "train depot"


def test_real_docred_gives_the_facts_that_share_a_sentence(real_data):
    file = Location.of(real_data / "redocred/dev_revised.json.gz")
    expected = Counter(
        fact["r"]
        for document in file.read_json()
        for fact in document["labels"]
        if set.intersection(*({m["sent_id"] for m in document["vertexSet"][fact[e]]} for e in "ht"))
    )
    expected[None] = 43_624 - 6_352
    assert Counter(example.relation for example in read_examples(file)) == expected
