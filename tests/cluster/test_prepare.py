import hashlib
import json
import random
from collections import Counter

import pytest
import sentencex
import webdataset

from kshot import InputError
from kshot.pipeline import run_stages
from tests import plain
from tests.tiny import CORPUS, LABELLED, quick_settings

pytestmark = pytest.mark.usefixtures("ray_cluster")


def prepared(model, output, **keys):
    run_stages(quick_settings(model, output, **CORPUS | keys), "prepare")
    return json.loads((output / "shards/manifest.json").read_text())


def examples_in(output):
    files = sorted(map(str, output.glob("shards/*.tar")))
    samples = webdataset.WebDataset(files, shardshuffle=False)
    return [example for sample in samples for example in json.loads(sample["examples.json"])]


def plain_alignment():
    documents, triples, entities = (file.read_text().splitlines() for file in CORPUS.values())

    def spelling(text):
        return tuple(word for word, _, _ in plain.words(text))

    names = {row[0]: [*map(spelling, row[1:])] for row in (line.split("\t") for line in entities)}
    known = {name for aliases in names.values() for name in aliases}
    facts = [line.split("\t") for line in triples]
    for document in (json.loads(line)["text"] for line in documents):
        for sentence in map(str.strip, sentencex.segment("en", document)):
            found = {spelling(sentence[a:b]) for a, b in plain.find_names(sentence, known)}
            for head, relation, tail in facts:
                if found.intersection(names[head]) and found.intersection(names[tail]):
                    yield sentence, relation


def test_shards_hold_what_a_plain_alignment_finds(bert, tmp_path):
    manifest = prepared(bert, tmp_path, corpus={"shard_size": 100})
    examples = examples_in(tmp_path)
    assert Counter((e["text"], e["relation"]) for e in examples) == Counter(plain_alignment())
    assert manifest["examples"] == len(examples)
    assert manifest["relations"] == Counter(example["relation"] for example in examples)
    assert len(manifest["shards"]) > 1
    for shard in manifest["shards"]:
        content = (tmp_path / "shards" / shard["file"]).read_bytes()
        assert hashlib.sha256(content).hexdigest() == shard["sha256"]


def test_order_repeats_and_files_change_no_byte(bert, tmp_path):
    caps = {"max_per_relation": 10, "shard_size": 60}
    first = prepared(bert, tmp_path / "first", corpus=caps)
    lines = CORPUS["corpus.documents"].read_text().splitlines(keepends=True) * 2
    random.Random(0).shuffle(lines)
    for number in range(3):
        (tmp_path / f"twice-{number}.jsonl").write_text("".join(lines[number::3]))
    second = prepared(
        bert, tmp_path / "second", corpus=caps | {"documents": tmp_path / "twice-*.jsonl"}
    )

    assert second["shards"] == first["shards"]
    assert max(first["relations"].values()) == 10
    assert second["drops"]["duplicate"] == first["examples"] + first["drops"]["relation_cap"]
    assert second["counts"]["pairs"] == second["examples"] + sum(second["drops"].values())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "Fine."}\nbroken\n', r"documents\.jsonl:2: "),
        ('{"text": "No names here."}\n', "gives no example: none of its 1 sentences has a name"),
        ("", "holds no documents"),
    ],
)
def test_a_bad_corpus_stops_with_its_cause(bert, tmp_path, content, message):
    (tmp_path / "documents.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        prepared(bert, tmp_path, corpus={"documents": tmp_path / "documents.jsonl"})
    assert not (tmp_path / "shards").exists()


def test_all_of_trex_aligns(bert, real_data, tmp_path):
    corpus = {
        "documents": real_data / "trex/documents.jsonl.gz",
        "triples": real_data / "trex/triples.tsv.gz",
        "entities": real_data / "trex/entities.tsv.gz",
        "max_per_relation": 100,
    }
    test = real_data / "fewrel/val_wiki.json.gz"
    manifest = prepared(bert, tmp_path, corpus=corpus, test=test)
    assert manifest["counts"]["documents"] == 146_508
    distinct_pairs = manifest["counts"]["pairs"] - manifest["drops"]["repeated_mention"]
    assert distinct_pairs == pytest.approx(197_000, rel=0.05)  # a plain longest match's count
    assert manifest["excluded_relations"] == ["P361", "P364", "P413", "P463"]
    assert len(manifest["relations"]) == 36


def test_a_few_broken_records_are_counted_and_shown(bert, tmp_path, capsys):
    (file := tmp_path / "d.jsonl").write_text(CORPUS["corpus.documents"].read_text() * 2 + "{\n")
    manifest = prepared(bert, tmp_path, corpus={"documents": file})
    assert (manifest["counts"]["broken_documents"], manifest["counts"]["documents"]) == (1, 184)
    assert f"{file}:185: not valid JSON" in capsys.readouterr().err


def test_labelled_examples_are_a_corpus_too(bert, examples, tmp_path):
    keys = {"corpus.examples": LABELLED["train"], "corpus.exclude_relations": "born_in"}
    run_stages(quick_settings(bert, tmp_path, **keys), "prepare")
    kept = {
        (e["text"], tuple(e["head"]), tuple(e["tail"]), e["relation"])
        for e in examples_in(tmp_path)
    }
    assert kept == {example for example in examples if example.relation != "born_in"}


def test_a_wikipedia_dump_aligns_with_a_wikidata_dump_through_links(bert, real_data, tmp_path):
    def item(number, page, **claims):
        def claim(target):
            value = {"entity-type": "item", "numeric-id": target}
            return [{"rank": "normal", "mainsnak": {"datavalue": {"value": value}}}]

        claims = {relation: claim(target) for relation, target in claims.items()}
        return {
            "type": "item",
            "id": f"Q{number}",
            "sitelinks": {"enwiki": {"title": page}},
            "claims": claims,
        }

    described = {"type": "property", "id": "P1", "descriptions": {"en": {"value": "advocates"}}}
    entities = [item(1, "Political philosophy", P1=2), item(2, "Self-governance"), described]
    (dump := tmp_path / "all.json").write_text(
        "[\n" + ",\n".join(map(json.dumps, entities)) + "\n]\n"
    )
    corpus = {"documents": real_data / "formats/mediawiki_xml", "triples": dump, "entities": None}
    manifest = prepared(bert, tmp_path, corpus=corpus)
    assert manifest["descriptions"] == {"P1": "advocates"}
    (example,) = examples_in(tmp_path)
    assert example["text"].startswith("Anarchism is a political philosophy that advocates")
    assert example["text"][slice(*example["tail"])] == "self-governed"
