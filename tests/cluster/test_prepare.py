import hashlib
import json
import random
from collections import Counter

import pytest
import sentencex
import webdataset

from kshot import InputError
from kshot.cluster import prepare
from kshot.data_pipeline.readers.documents import read_documents
from kshot.data_pipeline.readers.graph import read_entities, read_triples
from kshot.data_pipeline.storage import Location
from kshot.pipeline import run_stages
from tests import plain
from tests.tiny import CORPUS, quick_settings

pytestmark = pytest.mark.usefixtures("ray_cluster")


def prepared(model, output, **keys):
    run_stages(quick_settings(model, output, **CORPUS | keys), "prepare")
    return json.loads((output / "shards/manifest.json").read_text())


def examples_in(output):
    files = sorted(map(str, output.glob("shards/*.tar")))
    samples = webdataset.WebDataset(files, shardshuffle=False)
    return [example for sample in samples for example in json.loads(sample["examples.json"])]


def plain_alignment():
    documents, triples, entities = map(Location.of, CORPUS.values())

    def spelling(text):
        return tuple(word for word, _, _ in plain.words(text))

    names = {entity.id: [*map(spelling, entity.names)] for entity in read_entities(entities)}
    known = {name for aliases in names.values() for name in aliases}
    facts = list(read_triples(triples))
    for document in read_documents(documents):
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


def test_order_repeats_and_block_size_change_no_byte(bert, tmp_path, monkeypatch):
    caps = {"max_per_relation": 10, "shard_size": 60}
    first = prepared(bert, tmp_path / "first", corpus=caps)
    lines = CORPUS["corpus.documents"].read_text().splitlines(keepends=True) * 2
    random.Random(0).shuffle(lines)
    (tmp_path / "twice.jsonl").write_text("".join(lines))
    monkeypatch.setattr(prepare, "_BLOCK_CHARACTERS", 5000)
    second = prepared(
        bert, tmp_path / "second", corpus=caps | {"documents": tmp_path / "twice.jsonl"}
    )

    assert second["shards"] == first["shards"]
    assert max(first["relations"].values()) == 10
    assert second["drops"]["duplicate"] == first["examples"] + first["drops"]["relation_cap"]
    assert second["counts"]["pairs"] == second["examples"] + sum(second["drops"].values())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "Fine."}\nbroken\n', r"documents\.jsonl:2: "),
        ('{"text": "No names here."}\n', "gives no example .*mentions: 0"),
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
