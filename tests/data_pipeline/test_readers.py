import gzip
import json

import pytest

from kshot import InputError
from kshot.data_pipeline.readers import fewrel, lines
from kshot.data_pipeline.readers.documents import read_documents
from kshot.data_pipeline.readers.graph import read_entities, read_triples
from kshot.data_pipeline.records import Entity, Example, Triple
from kshot.data_pipeline.storage import Location

SENTENCE = {
    "tokens": ["Zoë", "😀", "joined", "New", "York", "FC"],
    "h": ["zoë", "Q1", [[0]]],
    "t": ["new york", "Q2", [[3, 4], [5]]],
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Location.of(tmp_path / name)

    return save


def test_triples_survive_a_spreadsheet(saved):
    file = saved('\ufeffQ1\tP1\tQ2\t\r\n\t\t\r\n\r\n"Q2"\t P2 \t"Q3"\r\n')
    assert list(read_triples(file)) == [Triple("Q1", "P1", "Q2"), Triple("Q2", "P2", "Q3")]


def test_names_keep_their_own_quotes(saved):
    file = saved('Q1\t"Weird Al" Yankovic\t"""Al"" Y."\t\tNA\n')
    assert list(read_entities(file)) == [Entity("Q1", ['"Weird Al" Yankovic', '"Al" Y.', "NA"])]


def test_documents_may_be_compressed(saved):
    file = saved(gzip.compress('{"id": 1, "text": "a\u2028b"}\n\n{"text": ""}'.encode()), "d.gz")
    assert list(read_documents(file)) == ["a\u2028b", ""]


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_triples, "a\tb\tc\n\na,b,c\n", r"input.txt:3: .*tabs"),
        (read_entities, "Q1\tA\nQ2;B\n", r"input.txt:2: .*tabs"),
        (read_entities, b"Q1\tA\nQ2\tZo\xeb\n", r"input.txt:2: not UTF-8"),
        (read_documents, '{"text": "a"}\n{"body": "b"}\n', r"input.txt:2: .*text"),
        (read_documents, '{"text": "a"}\n{"text": "b\n', r"input.txt:2: .*JSON"),
        (fewrel.read_examples, '{\n"P1": [,]}', r"input.txt:2: not valid JSON"),
        (
            fewrel.read_examples,
            json.dumps({"P1": [SENTENCE | {"tokens": ["a"]}]}),
            "P1.0: .*outside",
        ),
        (fewrel.read_examples, "[]", "not FewRel's layout"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(saved, reader, content, message):
    with pytest.raises(InputError, match=message):
        list(reader(saved(content)))


def test_a_cut_off_archive_is_an_error(saved):
    whole = gzip.compress(b"".join(b'{"text": "%d"}\n' % number for number in range(50_000)))
    with pytest.raises(InputError, match="cannot be read"):
        list(read_documents(saved(whole[: len(whole) // 2], "d.jsonl.gz")))


def test_an_endless_line_is_refused(saved):
    with pytest.raises(InputError, match=":1: over"):
        list(read_documents(saved("x" * (lines.MAX_LINE_CHARACTERS + 1))))


def test_fewrel_spans_count_characters_of_the_first_mention(saved):
    (example,) = fewrel.read_examples(saved(json.dumps({"P1": [SENTENCE]})))
    assert example == Example("Zoë 😀 joined New York FC", (0, 3), (13, 21), "P1")


def test_a_name_stands_in_for_a_missing_description(saved):
    entries = {"a": ["name", "text"], "b": ["name", "No description defined"], "c": "plain"}
    expected = {"a": "text", "b": "name", "c": "plain"}
    assert fewrel.read_descriptions(saved(json.dumps(entries))) == expected


def test_real_fewrel_spans_spell_their_entities(real_data):
    file = Location.of(real_data / "fewrel/val_wiki.json.gz")
    raw = [sentence for group in file.read_json().values() for sentence in group]
    examples = fewrel.read_examples(file)
    assert len(examples) == 11_200
    for example, sentence in zip(examples, raw, strict=True):
        expected = " ".join(sentence["tokens"][index] for index in sentence["t"][2][0])
        assert example.text[slice(*example.tail)] == expected
