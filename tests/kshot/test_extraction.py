import json
import shutil

import pytest
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer
from typer.testing import CliRunner

import kshot
from kshot import InputError, RelationExtractor
from kshot.cli import app
from kshot.data_pipeline.readers.relation_file import marked_example
from kshot.trainer.extraction.decision import decide
from tests import plain
from tests.tiny import CORPUS, LABELLED, QUICK, SAMPLE, WIDE

DOCUMENTS, ENTITIES = SAMPLE / "documents.jsonl", SAMPLE / "entities.tsv"
TEXTS = [json.loads(line)["text"] for line in DOCUMENTS.read_text().splitlines()]
TEXT = "😀 Café! Zoë 👩‍🔬 founded [E1] Ünité."
NAMES = {"Zoë": "PER", "Ünité": "ORG"}


@pytest.fixture
def extractor(relation_model):
    return RelationExtractor.load(relation_model, precision="fp32")


@pytest.fixture
def empty(extractor):
    """With no relation, and a threshold that every pair passes."""
    for relation in extractor.relations:
        extractor.remove(relation.label)
    extractor.threshold = -2
    return extractor


def predict(*arguments):
    command = ["predict", *map(str, arguments), "--precision", "fp32"]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.mark.parametrize("examples", [[], ["[Acme] was set up by {Al}.", "{Bo} founded [Nike]."]])
def test_a_fact_has_the_plain_score_and_the_documents_offsets(empty, examples):
    empty.add("founded by", "who began it", examples, head="org", tail=["PER"])
    (fact,) = empty.extract(["No names.", TEXT], entities=NAMES)
    assert (fact.document, fact.head, fact.relation, fact.tail) == (1, "Ünité", "founded by", "Zoë")
    spans = fact.head_span, fact.tail_span, fact.evidence_span
    assert [TEXT[start:end] for start, end in spans] == ["Ünité", "Zoë", fact.evidence]
    supports = [marked_example(each, None) for each in examples]
    prototype = plain.prototype(empty.model, ("founded by", "who began it"), supports)
    pair = plain.pair_vector(
        empty.model, marked_example("{Zoë} 👩‍🔬 founded \\[E1\\] [Ünité].", None)
    )
    assert fact.score == pytest.approx(float(pair @ prototype), abs=1e-4)


def test_a_pair_may_have_several_relations_each_in_one_direction():
    scores = torch.tensor([[0.9, 0.85, 0.6, 0.2, 0.88], [0.8, 0.1, 0.1, 0.8, 0.88]])
    found = decide(scores, torch.tensor([1, 0]), threshold=0.5)
    assert found.nonzero().tolist() == [[0, 0], [0, 1], [0, 4], [1, 3]]


@pytest.mark.parametrize("weaker", [[0.6, 0.1], [0.1, 0.6]])
def test_a_symmetric_relation_outshines_a_weaker_one_in_either_direction(weaker):
    found = decide(torch.tensor([[0.9, 0.9], weaker]).T, torch.tensor([1, 0]), threshold=0.5)
    assert found.nonzero().tolist() == [[0, 0]]


def test_a_symmetric_relation_comes_once_in_reading_order(empty):
    (fact,) = empty.add("near", symmetric=True, head="ORG", tail="PER").extract(
        TEXT, entities=NAMES
    )
    assert (fact.head, fact.tail) == ("Zoë", "Ünité")


def test_a_documents_own_mentions_and_id_are_used(empty):
    mentions = [[0, 2, "PER"], {"start": 7, "end": 9, "label": "ORG", "id": "T1", "kb_id": "Q7"}]
    document = {"id": "a", "text": "Al and Bo and Cy", "mentions": mentions}
    (fact,) = empty.add("r", head="ORG").extract([document], entities=["Cy"])
    assert (fact.document, fact.head, fact.head_id, fact.tail) == ("a", "Bo", "Q7", "Al")
    with pytest.raises(InputError, match="document:0: the mention 0 to 99 lies outside"):
        empty.extract([document | {"mentions": [[0, 99]]}])


@pytest.mark.parametrize("other", [["Al", "Bo"], [], {"hashtags": []}, [{"name": "Al"}]])
def test_a_field_that_holds_no_spans_is_ignored(empty, other):
    (fact,) = empty.add("r", symmetric=True).extract(
        {"text": "Al, Bo", "entities": other}, entities=["Al", "Bo"]
    )
    assert fact[:3] == ("Al", "r", "Bo")


def test_types_match_in_their_usual_spellings_or_are_named(empty, capsys):
    empty.add("r", head="company", tail="Person").add("s", head="political party", tail="LOC")
    assert [fact[:3] for fact in empty.extract(TEXT, entities=NAMES)] == [("Ünité", "r", "Zoë")]
    assert "no mention has the type political party;" in capsys.readouterr().err


@pytest.mark.parametrize(("text", "documents"), [("Al Bo\r\nAl Bo\r\n", 2), ("Al\nBo\n\nAl\n", 1)])
def test_a_text_file_holds_paragraphs_or_else_lines(relation_model, tmp_path, text, documents):
    for name, content in {"in.txt": text, "names.txt": "Al\nBo", "r.md": "# r"}.items():
        (tmp_path / name).write_text(content)
    options = "--entities", tmp_path / "names.txt", "--support", tmp_path / "r.md", "--threshold=-2"
    rows = predict(relation_model, tmp_path / "in.txt", *options)
    assert [row["document"] for row in rows] == ["in.txt#1", "in.txt#2"][:documents]


def test_a_tagger_finds_mentions(empty, bert, tmp_path):
    tagger = AutoModelForTokenClassification.from_pretrained(bert, id2label={0: "O", 1: "B-PER"})
    tagger.classifier.bias.data[1] = 99  # every word is a name
    tagger.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(bert).save_pretrained(tmp_path)
    facts = empty.add("r", symmetric=True, head="PER").extract("Hi!\n\nZoë met 😀", ner=tmp_path)
    assert [(fact.head_span, fact.tail_span) for fact in facts] == [((5, 8), (9, 12))]
    with pytest.raises(InputError, match="not a token-classification model"):
        empty.extract("Hi", ner=bert)


def test_a_result_ignores_its_neighbours(extractor):
    together = extractor.extract(TEXTS[:20], entities=ENTITIES)
    alone = [fact for text in TEXTS[:20] for fact in extractor.extract(text, entities=ENTITIES)]
    assert [fact[:3] for fact in together] == [fact[:3] for fact in alone] != []
    assert [f.score for f in together] == pytest.approx([f.score for f in alone], abs=2e-4)


def test_the_set_is_saved_with_the_model_and_refused_by_another(extractor, bert, tmp_path):
    extractor.add("rival of", symmetric=True).threshold = 0.3
    extractor.save(tmp_path / "copy")
    copy = RelationExtractor.load(tmp_path / "copy", precision="fp32")
    assert copy.relations == extractor.relations
    shown = CliRunner().invoke(app, ["inspect", str(tmp_path / "copy")]).stdout
    assert '"rival of", from 0 example(s)' in shown
    assert copy.extract(TEXTS[:9], entities=ENTITIES) == extractor.extract(
        TEXTS[:9], entities=ENTITIES
    )

    kshot.run("lpd", QUICK, model=bert, output=tmp_path / "lpd", train=LABELLED["train"])
    other = tmp_path / "lpd/model"
    with pytest.raises(InputError, match="has no relations"):
        predict(other, DOCUMENTS)
    with pytest.raises(InputError, match="something other than this model"):
        extractor.save(other)
    assert RelationExtractor.load(other, WIDE["support"]).extract(TEXTS, entities=ENTITIES)
    shutil.copy(tmp_path / "copy/relations.safetensors", other)
    with pytest.raises(InputError, match="made by another encoder"):
        RelationExtractor.load(other)


def test_a_threshold_is_refitted_from_negatives(extractor):
    negatives = [line[2:] for line in (SAMPLE / "train_unrelated.md").read_text().splitlines()[1:]]
    threshold = extractor.fit_threshold(negatives, false_alarms=0.1).threshold
    pairs = (plain.pair_vector(extractor.model, marked_example(each, None)) for each in negatives)
    assert sum((extractor.known.prototypes @ pair).max() > threshold for pair in pairs) == 5


def test_the_command_gives_the_same_facts_and_merges_them(relation_model, extractor, tmp_path):
    rows = predict(relation_model, DOCUMENTS, "--entities", ENTITIES)
    facts = extractor.extract(
        map(json.loads, DOCUMENTS.read_text().splitlines()), entities=ENTITIES
    )
    assert rows == json.loads(json.dumps([fact._asdict() for fact in facts]))

    (twice := tmp_path / "twice.jsonl").write_text(2 * DOCUMENTS.read_text())
    merged = predict(
        relation_model, twice, "--entities", ENTITIES, "--triples", SAMPLE / "triples.tsv"
    )
    assert sum(row["count"] for row in merged) == 2 * len(rows) >= 2 * len(merged)
    graph = (SAMPLE / "triples.tsv").read_text().splitlines()
    for row in merged:
        if row["head_id"] and row["tail_id"]:
            triple = f"{row['head_id']}\t{row['relation'].replace(' ', '_')}\t{row['tail_id']}"
            assert row["new"] == (triple not in graph)
    assert {row["new"] for row in merged} == {True, False}


def test_broken_documents_leave_no_output(relation_model, tmp_path):
    (file := tmp_path / "broken.jsonl").write_text('{"text": "Fine."}\n{"text": 1}\n')
    with pytest.raises(InputError, match=r"broken\.jsonl:2: "):
        predict(relation_model, file, "--entities", ENTITIES, "--output", tmp_path / "out.jsonl")
    assert list(tmp_path.iterdir()) == [file]


def test_the_documents_after_a_few_broken_ones_are_read(relation_model, tmp_path):
    lines = [{"text": 1 if 900 <= n <= 910 else "Nothing here."} for n in range(3000)]
    lines.append({"text": "Al met Bo.", "mentions": [[0, 2], [7, 9]]})
    (file := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    rows = predict(relation_model, file, "--entities", ENTITIES, "--threshold=-2")
    assert {row["document"] for row in rows} == {"in.jsonl#3001"}


def test_onnx_gives_the_plain_scores(extractor, tmp_path):
    import onnxruntime

    extractor.export(file := tmp_path / "model.onnx")
    session, example = (
        onnxruntime.InferenceSession(file),
        marked_example("{Al} began [Acme].", None),
    )
    ((ids, markers, *_),) = extractor.model.encoding.bare([example])
    inputs = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "markers": [markers]}
    expected = extractor.known.prototypes @ plain.pair_vector(extractor.model, example)
    assert session.run(None, inputs)[0][0] == pytest.approx(expected.numpy(), abs=1e-4)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["relations"])
    assert labels == [relation.label for relation in extractor.relations]


def test_documents_and_a_graph_train_an_extractor_that_ray_data_runs_alike(
    ray_cluster, bert, tmp_path
):
    keys = WIDE | CORPUS | {"train": None, "pretrain.steps": 0}
    kshot.run("relations", keys, model=bert, output=tmp_path)
    assert "founded_by" in json.loads((tmp_path / "model/kshot.json").read_text())["finetuned_on"]
    (tmp_path / "many.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in 4 * TEXTS))
    command = tmp_path / "model", tmp_path / "man*.jsonl", "--entities", ENTITIES
    alone, on_ray = predict(*command), predict(*command, "--address", "auto")
    assert [row.pop("score") for row in on_ray] == pytest.approx(
        [row.pop("score") for row in alone], abs=2e-4
    )
    assert on_ray == alone != []
    with pytest.raises(InputError, match=r"node .* cannot find negatives="):
        predict(*command, "--address", "auto", "--negatives", tmp_path / "absent.md")
