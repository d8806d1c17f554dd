"""The `relations` recipe, and its scores against the stock model run one sentence at a time."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
import torch

import kshot
from kshot import InputError, RelationExtractor
from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.readers.relation_file import marked_example
from kshot.data_pipeline.records import Question
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.storage import Location
from kshot.relations.labelled import in_all_directions
from kshot.trainer.encoder import Encoder
from kshot.trainer.progress import ignore_progress
from kshot.trainer.relations.model import RelationModel
from kshot.trainer.relations.vectors import embed_pairs
from kshot.trainer.world import World
from tests import plain
from tests.tiny import SAMPLE, WIDE

TRAIN = SAMPLE / "train.json"


@pytest.fixture(scope="module")
def score(relation_model, examples):
    model = RelationModel.load(Location.of(relation_model), {})

    @cache
    def prototype(supports):
        shots = [examples[index] for index in supports]
        return plain.prototype(model, model.card.descriptions[shots[0].relation], shots)

    vector = cache(lambda index: plain.pair_vector(model, examples[index]))
    return model.pool(examples), lambda query, supports: float(
        vector(query) @ prototype(tuple(supports))
    )


@pytest.mark.parametrize("none_rate", [0, 0.3])
def test_episodes_equal_a_plain_evaluation(relation_model, score, none_rate):
    (pool, similarity), task = score, Task(4, 2, 1)
    drawn = pool.draw(seeded(0, "scoring", *task), task, 20)
    outsiders = pool.outsiders(seeded(0, "none", *task), drawn)
    found, refused = [], []
    for episode, strangers in zip(drawn.tolist(), outsiders.tolist(), strict=True):
        for answer, (*_, query) in enumerate(episode):
            scores = [similarity(query, row[:2]) for row in episode]
            found.append(np.argmax(scores) == answer and (not none_rate or max(scores) > 0.46))
        refused += [max(similarity(q, row[:2]) for row in episode) <= 0.46 for q in strangers]
    options = {"way": 4, "shot": 2, "episodes": 20, "none_rate": none_rate, "precision": "fp32"}
    expected = (1 - none_rate) * np.mean(found) + none_rate * np.mean(refused)
    assert kshot.evaluate(relation_model, TRAIN, **options)["accuracy"] == pytest.approx(
        expected, abs=1e-4
    )
    assert 0.3 < np.mean(found) < 1
    assert 0 < np.mean(refused) < 1


def test_all_relations_at_once_equal_a_plain_evaluation(relation_model, score, examples):
    (_, similarity), names = score, sorted({example.relation for example in examples})
    members = [[n for n, e in enumerate(examples) if e.relation == name] for name in names]
    orders = [seeded(0, "supports", 0, c).permutation(each) for c, each in enumerate(members)]
    hits = found = 0
    for query, example in enumerate(examples):
        supports = [[n for n in order if examples[n].text != example.text][:3] for order in orders]
        margins = np.array([similarity(query, each) for each in supports]) - 0.4
        chosen = (margins > 0) & (margins >= 0.75 * margins.max())
        hits, found = hits + chosen[names.index(example.relation)], found + chosen.sum()
    options = {"way": "all", "shot": 3, "draws": 1, "threshold": 0.4, "precision": "fp32"}
    scores = kshot.evaluate(relation_model, TRAIN, **options)
    assert (scores["precision"], scores["recall"]) == pytest.approx(
        (hits / found, hits / len(examples)), abs=1e-4
    )
    assert (scores["seen"]["relations"], scores["unseen"]["count"]) == (12, 0)

    with_none = kshot.evaluate(relation_model, SAMPLE / "train*", **options)
    assert (with_none["pairs"], list(with_none["relations"])) == (len(examples) + 45, names)
    assert with_none["recall"] == scores["recall"]
    assert with_none["precision"] < scores["precision"]


def test_a_pair_and_its_reverse_are_read_once(relation_model, examples):
    model, read = RelationModel.load(Location.of(relation_model), {}), []
    pairs = [pair for example in examples[:9] for pair in (example, example.reverse())]
    encoder = Encoder(model.network).eval()
    encoder.register_forward_pre_hook(lambda _, packed: read.append(len(*packed)))
    vectors = embed_pairs(encoder, model.encoding.bare(pairs), World())
    expected = torch.stack([plain.pair_vector(model, pair) for pair in pairs])
    torch.testing.assert_close(torch.nn.functional.normalize(vectors), expected)
    assert sum(read) == 9


def test_a_question_may_have_unequal_numbers_of_supports(relation_model, score, examples):
    (pool, similarity), model = score, RelationModel.load(Location.of(relation_model), {})
    drawn = pool.draw(seeded(0, "questions"), Task(3, 4, 1), 12).tolist()
    episodes = [([a[:1], b[:3], c[:4]], c[-1]) for a, b, c in drawn]
    episodes += [(ways[:2], query) for ways, query in episodes]
    questions = [
        Question([[examples[n] for n in shots] for shots in ways], examples[query])
        for ways, query in episodes
    ]
    expected = [np.argmax([similarity(q, shots) for shots in ways]) for ways, q in episodes]
    assert model.answer(questions, "fp32", ignore_progress) == expected


def test_other_relations_need_no_training_and_a_users_own_set_is_kept(bert, tmp_path):
    support = shutil.copy(WIDE["support"], tmp_path)
    keys = WIDE | {"model": bert, "output": tmp_path / "run", "support": support}
    kshot.run("relations", keys)
    weights = tmp_path / "run/model/model.safetensors"
    written = weights.stat().st_mtime_ns
    (tmp_path / "relations.md").write_text("# rival of")
    kshot.run("relations", keys)
    extractor = RelationExtractor.load(weights.parent)
    assert ([r.label for r in extractor.relations], weights.stat().st_mtime_ns) == (
        ["rival of"],
        written,
    )
    extractor.add("mine").save(weights.parent)
    with pytest.raises(InputError, match="not saved by a run"):
        kshot.run("relations", keys)


def test_a_relation_files_descriptions_and_symmetry_count_in_training(bert, tmp_path):
    near = "# near\nsymmetric: yes\n[Ulm] is by {Bonn}.\n[Rome] faces {Pisa}.\n"
    owns = "# owns\ndescription: has bought\n[Al] owns {Acme}.\n[Bo] has {Nike}.\n"
    (tmp_path / "train.md").write_text(near + owns)
    assert [example.marked() for example in in_all_directions(tmp_path)[4:]] == [
        marked_example(each, None).marked()
        for each in ("{Ulm} is by [Bonn].", "{Rome} faces [Pisa].")
    ]
    kshot.run("relations", WIDE, model=bert, output=tmp_path / "run", train=tmp_path / "train.md")
    card = json.loads((tmp_path / "run/model/kshot.json").read_text())
    assert card["descriptions"]["owns"] == ["", "has bought"]


def test_a_trained_model_is_not_scored_by_name_without_its_card(relation_model):
    with pytest.raises(InputError, match="hf download"):
        RelationModel.load(str(relation_model), {})


def test_a_threshold_is_needed_to_answer_none(bert):
    with pytest.raises(InputError, match="learns a threshold"):
        kshot.evaluate(bert, TRAIN, none_rate=0.5)


def test_the_card_holds_the_method_and_its_threshold(relation_model):
    card = json.loads((relation_model / "kshot.json").read_text())
    assert (card["method"], card["threshold"], len(card["finetuned_on"])) == ("relations", 0.5, 12)
