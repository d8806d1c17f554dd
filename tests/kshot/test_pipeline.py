import json
import shutil
import subprocess
import sys

import pytest
import torch

import kshot
from kshot import InputError
from kshot.inspection import inspect_path
from kshot.pipeline import run_stages
from tests.tiny import CORPUS, LABELLED, QUICK, SAMPLE, quick_settings
from tests.trainer.rig import weights_in

TEST_RELATIONS = sorted(json.loads((SAMPLE / "test.json").read_text()))


@pytest.fixture
def finetuned(bert, tmp_path):
    def run(output="run", **keys):
        return kshot.run("lpd", QUICK | LABELLED, model=bert, output=tmp_path / output, **keys)

    return run


def test_every_stage_runs_on_two_workers_with_the_test_relations_held_out(
    ray_cluster, roberta, tmp_path
):
    keys = (
        QUICK | CORPUS | LABELLED | {"model": roberta, "output": tmp_path, "workers": 2, "zero": 2}
    )
    metrics = kshot.run("lpd", keys)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["prepare"]["excluded_relations"] == TEST_RELATIONS
    assert metrics["pretrain"]["step"] == metrics["finetune"]["step"] == 6
    assert metrics["test"]["seen_in_pretraining"] == metrics["test"]["seen_in_finetuning"] == []
    assert json.loads((tmp_path / "model/kshot.json").read_text())["pretrained_on"]
    names = {
        "config.yaml",
        "metrics.json",
        "shards",
        "encoder",
        "model",
        "scores",
        "tensorboard",
        "report.html",
    }
    assert {path.name for path in tmp_path.iterdir()} == names
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}

    page = (tmp_path / "report.html").read_text()
    assert all(part in page for part in ("pretrain: MLM loss", "Worst mistakes", "Before training"))
    shown = "\n".join(inspect_path(str(tmp_path), None, None))
    assert all(part in shown for part in ("excluded_relation", "support, ", "[E1]", "[/E2]"))


def test_separate_commands_build_on_each_other_and_report_a_leak(
    ray_cluster, bert, roberta, tmp_path
):
    run_stages(quick_settings(bert, tmp_path, **CORPUS), "prepare")
    run_stages(quick_settings(bert, tmp_path), "pretrain")
    with pytest.raises(InputError, match="encoder holds the evaluation relations acquired_by"):
        run_stages(quick_settings(bert, tmp_path, **LABELLED), "finetune")
    with pytest.raises(InputError, match="encoder was made with other model"):
        run_stages(quick_settings(roberta, tmp_path, train=LABELLED["train"]), "finetune")
    leaky = quick_settings(bert, tmp_path, corpus={"exclude_evaluation": False}, **LABELLED)
    assert run_stages(leaky, "finetune")["test"]["seen_in_pretraining"] == TEST_RELATIONS


def test_the_same_command_skips_and_so_does_the_saved_config(finetuned, tmp_path):
    first = finetuned()
    written = (tmp_path / "run/model/model.safetensors").stat().st_mtime_ns
    assert finetuned(chunk_tokens=99) == kshot.run(tmp_path / "run/config.yaml") == first
    assert (tmp_path / "run/model/model.safetensors").stat().st_mtime_ns == written


def test_changed_inputs_neither_reuse_nor_destroy(finetuned, tmp_path):
    train = shutil.copy(SAMPLE / "train.json", tmp_path / "train.json")
    finetuned(train=train)
    before = {path: path.read_bytes() for path in tmp_path.glob("run/**/*.*")}
    with pytest.raises(InputError, match=r"other finetune\.lr; .*overwrite=true"):
        finetuned(train=train, finetune={"lr": 0.1})
    train.write_text(train.read_text().replace('"founded"', '"started"'))
    with pytest.raises(InputError, match="other train"):
        finetuned(train=train)
    assert {path: path.read_bytes() for path in before} == before
    finetuned(train=train, overwrite=True)
    weights = tmp_path / "run/model/model.safetensors"
    assert weights.read_bytes() != before[weights]


def test_a_users_own_checkpoints_are_left_alone(finetuned, tmp_path):
    (tmp_path / "checkpoints/model/epoch-3").mkdir(parents=True)
    finetuned(output=".", checkpoint={"every": 2})
    assert [path.name for path in (tmp_path / "checkpoints/model").iterdir()] == ["epoch-3"]


def test_a_users_own_config_is_left_alone(finetuned, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"config\.yaml was not made by kshot"):
        finetuned(output=".")
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_neither_a_paths_words_nor_the_test_file_change_the_model(finetuned, tmp_path):
    finetuned()
    renamed = shutil.copy(SAMPLE / "train.json", tmp_path / "val_pubmed_test.json")
    finetuned(output="other", train=renamed, test=None)
    first, second = weights_in(tmp_path / "run"), weights_in(tmp_path / "other")
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_training_learns_and_dev_picks_the_checkpoint(finetuned, tmp_path):
    metrics = finetuned(
        dev=SAMPLE / "train.json",
        finetune={"steps": 300, "dev_every": 100, "lr": 3e-3, "episodes": 4, "vector_dropout": 0},
    )
    options = {"episodes": 50, "precision": "fp32"}
    scores = kshot.evaluate(tmp_path / "run/model", SAMPLE / "train.json", **options)
    assert scores["accuracy"] == metrics["finetune"]["best_score"] > 0.5
    assert len(scores["seen_in_finetuning"]) == 12
    assert metrics["test"].pop("also_in") == {"train": 0, "dev": 0}
    assert (
        kshot.evaluate(tmp_path / "run/model", SAMPLE / "test.json", **options) == metrics["test"]
    )


def test_no_steps_scores_the_model_as_it_is(finetuned):
    metrics = finetuned(train=None, finetune={"steps": 0})
    assert metrics["test"]["tasks"] == metrics["baseline"]["tasks"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"finetune": {"way": 13}}, "needs 13 relations with 2 examples each, and there are 12"),
        ({"evaluate": {"shot": 14}}, "needs 5 relations with 15 examples each"),
        ({"dev": SAMPLE / "test.json"}, "dev and test are the same"),
        ({"train": "nowhere.json"}, r"nowhere\.json: no such file"),
        ({"train": None, "test": None}, "nothing to run"),
        ({"workers": 11}, "10 rows for 11 workers"),
    ],
)
def test_mistakes_show_before_anything_is_written(finetuned, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        finetuned(**keys)
    assert not list(tmp_path.iterdir())


def test_torchrun_trains_the_same_model(bert_without_dropout, tmp_path):
    keys = QUICK | LABELLED | {"model": bert_without_dropout}
    alone = kshot.run("lpd", keys, output=tmp_path / "alone")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = ["--local-addr=127.0.0.1", "-m", "kshot", "run", "lpd", f"output={tmp_path}/ranks"]
    subprocess.run([*torchrun, *command, *(f"{k}={v}" for k, v in keys.items())], check=True)
    ranks = json.loads((tmp_path / "ranks/metrics.json").read_text())
    assert ranks["finetune"]["loss"] == pytest.approx(alone["finetune"]["loss"], rel=1e-4)
    assert ranks["test"] == alone["test"]
