import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import kshot
from kshot import Classifier, InputError
from kshot.data_pipeline.records import Text
from kshot.inspection import inspect_path
from kshot.texts.prediction import predict_file
from kshot.texts.splitting import write_splits
from tests.tiny import TOPICS, save_texts
from tests.trainer.rig import weights_in

WORDS = dict(zip(TOPICS.values(), ["in", "of", "the"], strict=True))


@pytest.fixture
def run(bert, topics, tmp_path):
    train, dev = (
        save_texts(tmp_path / "train.csv", topics),
        save_texts(tmp_path / "dev.csv", topics[::3]),
    )
    common = {
        "model": bert,
        "train": train,
        "dev": dev,
        "test": train,
        "precision": "fp32",
        "prompt.words": WORDS,
        "prompt.template": "{text} is {mask}.",
        "finetune.steps": 4,
        "finetune.lr": 3e-3,
        "demonstrations.sets": 2,
        "demonstrations.context_length": 128,
    }
    return lambda output="run", **keys: kshot.run("lmbff", common, output=tmp_path / output, **keys)


def probabilities(folder, topics):
    return Classifier.load(folder, "fp32").predict_proba([text.parts[0] for text in topics])


@pytest.mark.parametrize("template", ["*cls**sent_0*_is*mask*.*sep+*", None])
def test_fine_tuning_learns_and_the_saved_model_scores_the_same(run, tmp_path, template):
    metrics = run(prompt={"template": template}, finetune={"steps": 150}, dev=None)
    assert metrics["test"]["accuracy"] > 0.9 > 0.6 > metrics["baseline"]["accuracy"]
    assert metrics["test"].pop("also_in") == {"train": 42, "dev": 0}
    assert (
        kshot.evaluate(tmp_path / "run/model", tmp_path / "train.csv", precision="fp32")
        == metrics["test"]
    )
    assert json.loads((tmp_path / "run/model/kshot.json").read_text())["pool"] == []


def test_zero_shot_needs_no_training_file(run):
    assert (
        run(train=None, dev=None, finetune={"steps": 0})["test"]["log_loss"]
        == run("b")["baseline"]["log_loss"]
    )


def test_regression_on_pairs_spans_a_scale_from_1_to_5(run, topics, tmp_path):
    scored = [
        Text((text.parts[0], "so"), str(1 + 2 * (row // 14))) for row, text in enumerate(topics)
    ]
    file = save_texts(tmp_path / "scores.csv", scored)
    prompt = {
        "template": "{text} {mask} {text2}",
        "words": {"low": "in", "high": "of"},
        "bounds": [1, 5],
    }
    keys = {"train": file, "dev": None, "test": file, "finetune": {"steps": 250}}
    assert run(prompt=prompt, metric="pearson", **keys)["test"]["pearson"] > 0.9
    values = [row["value"] for row in predict_file(tmp_path / "run/model", file, {}, "fp32")]
    assert 1 <= min(values) < 1.2
    assert 4.8 < max(values) <= 5


@pytest.mark.parametrize("mode", ["per_class", "in_context"])
def test_a_model_with_demonstrations_stands_alone(run, roberta, tmp_path, mode):
    embedder = shutil.copytree(roberta, tmp_path / "embedder")
    metrics = run(demonstrations={"mode": mode, "embedder": embedder.as_posix()})
    shutil.rmtree(embedder)
    moved = shutil.move(tmp_path / "run/model", tmp_path / "moved")
    assert (
        kshot.evaluate(moved, tmp_path / "train.csv", precision="fp32")["log_loss"]
        == metrics["test"]["log_loss"]
    )
    tokens = list(inspect_path(moved, None, ["a b"]))[-1]
    assert "a b is [MASK] . [SEP]" in tokens
    assert tokens.count("[SEP]") > 2


def test_frozen_layers_stay_as_they_were(run, bert, tmp_path):
    run(finetune={"frozen_layers": 1}, zero=3)
    before, after = load_file(bert / "model.safetensors"), weights_in(tmp_path / "run")
    assert before.keys() == after.keys()
    for name in before:
        is_frozen = "embeddings" in name or "layer.0" in name
        assert torch.equal(before[name], after[name]) == is_frozen or "key.bias" in name


def test_a_joint_search_ranks_on_dev_and_its_ensemble_averages_logits(
    ray_cluster, run, t5, topics, tmp_path
):
    (tmp_path / "templates.txt").write_text("*cls**sent_0*_was*mask*!*sep+*\n")
    search = {"templates": 12, "generator": t5, "template_file": tmp_path / "templates.txt"}
    metrics = run(search=search | {"words": 4, "joint": 2, "neighbours": 5, "ensemble": 3})
    ranking = json.loads((tmp_path / "run/search/ranking.json").read_text())
    *scores, screened_out = [candidate["dev"] for candidate in ranking]
    assert (len(scores), scores, screened_out) == (3, sorted(scores, reverse=True), None)
    assert len({candidate["prompt"]["template"] for candidate in ranking}) == 2
    assert metrics["finetune"]["best_score"] == metrics["search"]["dev"] == scores[0]
    assert not (tmp_path / "run/checkpoints").exists()

    model = tmp_path / "run/model"
    together, card = probabilities(model, topics), json.loads((model / "kshot.json").read_text())
    (model / "kshot.json").write_text(json.dumps(card | {"members": 0}))
    votes = [probabilities(folder, topics) for folder in (model, *model.glob("member-*"))]
    expected = np.exp(np.log(votes).mean(0))
    assert len(votes) == 3
    np.testing.assert_allclose(together, expected / expected.sum(1, keepdims=True), atol=1e-6)


def test_trials_find_a_model_given_by_a_relative_path(
    ray_cluster, run, bert, tmp_path, monkeypatch
):
    monkeypatch.chdir(bert.parent)
    (tmp_path / "templates.txt").write_text("{text} was {mask}\n{mask}: {text}\n")
    metrics = run(model=bert.name, search={"template_file": tmp_path / "templates.txt"})
    assert metrics["search"]["candidates"] == 2


def test_two_workers_train_the_same_model(ray_cluster, run, bert_without_dropout, topics, tmp_path):
    keys = {"model": bert_without_dropout, "demonstrations": {"mode": "per_class"}, "test": None}
    run("one", **keys)
    run("two", workers=2, zero=3, **keys)
    one, two = (probabilities(tmp_path / name / "model", topics) for name in ("one", "two"))
    np.testing.assert_allclose(one, two, atol=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompt": {"words": {"a": "in", "b": "of"}}}, r"train\.csv:2: .* is not among"),
        ({"search": {"words": 3}, "dev": None}, "dev to rank on"),
        ({"metric": "pearson"}, "bounds"),
        ({"columns": {"text": "body"}}, "no column 'body', only: text, label"),
    ],
)
def test_mistakes_show_before_anything_is_written(run, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        run(**keys)
    assert not (tmp_path / "run").exists()


def test_splits_follow_the_authors_procedure(tmp_path):
    lines = [f'say "{row}", ok\t{row * row % 3}\n' for row in range(90)]
    (tmp_path / "all.tsv").write_text("sentence\tlabel\n" + "".join(lines))
    write_splits("lmbff/sst-2", str(tmp_path / "all.tsv"), str(tmp_path), 4, 4, [13, 42])

    np.random.RandomState(42).shuffle(lines)
    labels = dict.fromkeys(line[-2] for line in lines)
    groups = [[line for line in lines if line[-2] == label] for label in labels]
    for name, rows in {"train": slice(4), "dev": slice(4, 8)}.items():
        expected = "sentence\tlabel\n" + "".join(line for group in groups for line in group[rows])
        assert (tmp_path / f"4-42/{name}.tsv").read_text() == expected
    with pytest.raises(InputError, match="'0' has 30 rows, of 32 needed"):
        write_splits("classify", str(tmp_path / "all.tsv"), str(tmp_path), 16, 16, [1])
