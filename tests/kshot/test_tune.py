import csv
import json
import statistics

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import kshot
from kshot import InputError
from kshot.evaluation import describe_run
from tests.kshot.test_lmbff import WORDS
from tests.tiny import CORPUS, LABELLED, QUICK, save_texts

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.fixture
def keys(bert, tmp_path):
    files = {"train": LABELLED["train"], "dev": LABELLED["test"]}
    return QUICK | files | {"model": bert, "output": tmp_path / "run"}


def table_in(folder):
    return list(csv.DictReader((folder / "trials.csv").read_text().splitlines()))


def test_a_grid_ranks_what_plain_runs_score_and_resumes(keys, tmp_path):
    space = {"finetune.lr": [1e-4, 1e-2, 1e30], "finetune.prompt_dropout": [0, 1]}
    metrics = kshot.tune("lpd", keys, tune={"space": space, "asha": False})
    rows = table_in(output := tmp_path / "run")
    assert [row["status"][:6] for row in rows] == ["finish"] * 4 + ["failed"] * 2
    assert "not finite" in rows[-1]["status"]
    for row in rows[:4]:
        plain = kshot.run(
            "lpd", keys | {key: row[key] for key in space}, output=tmp_path / row["rank"]
        )
        assert plain["finetune"]["best_score"] == float(row["dev"])
    scores = [float(row["dev"]) for row in rows[:4]]
    assert scores == sorted(scores, reverse=True)

    replayed = kshot.run(output / "best.yaml", output=tmp_path / "replay")
    assert replayed["finetune"]["best_score"] == metrics["tune"]["dev"] == scores[0]
    assert metrics["finetune"]["best_score"] == scores[0]
    assert list(output.rglob("*.safetensors")) == [output / "model/model.safetensors"]
    views = [EventAccumulator(str(run)).Reload() for run in output.glob("tensorboard/trials/*/")]
    assert [bool(view.PluginTagToContent("hparams")) for view in views] == [True] * 4

    assert kshot.tune("lpd", keys, tune={"space": space, "asha": False}) == metrics
    assert table_in(output)[:4] == rows[:4]  # to the seconds that each took
    worse = kshot.tune("lpd", keys, tune={"space": {"finetune.lr": [1e-9]}})
    assert worse["tune"] == metrics["tune"] | {"trials": 5}
    with pytest.raises(InputError, match=r"trials was made with other finetune\.steps"):
        kshot.tune("lpd", keys | {"finetune.steps": 7}, tune={"space": space})


@pytest.mark.parametrize("search", ["random", "optuna"])
def test_asha_stops_weak_trials_and_a_longer_search_keeps_the_earlier_ones(keys, tmp_path, search):
    space = {"finetune.lr": "log:1e-5..1e-2", "finetune.way": "3..5"}
    keys |= {"finetune.steps": 9, "finetune.dev_every": 1, "tune.search": search}
    kshot.tune("lpd", keys, tune={"space": space, "trials": 6})
    earlier = table_in(tmp_path / "run")
    kshot.tune("lpd", keys, tune={"space": space, "trials": 12})
    rows = table_in(tmp_path / "run")
    assert 10 < len(rows) <= 12  # a point may be drawn twice
    assert {(row["finetune.lr"], row["dev"], row["seconds"]) for row in earlier} < {
        (row["finetune.lr"], row["dev"], row["seconds"]) for row in rows
    }
    assert rows[0]["status"] == "finished"
    assert rows[-1]["status"].startswith("stopped at")
    assert {row["finetune.way"] for row in rows} <= {"3", "4", "5"}


def test_a_search_leaves_an_interrupted_runs_checkpoints_alone(keys, tmp_path):
    (tmp_path / "run/checkpoints/model").mkdir(parents=True)
    with pytest.raises(InputError, match="checkpoints/model exists"):
        kshot.tune("lpd", keys, tune={"space": {"seed": [1, 2]}})


def test_the_time_budget_ends_a_search(keys):
    tune = {"space": {"finetune.lr": [1e-4, 1e-3]}, "minutes": 0.01}
    with pytest.raises(InputError, match=r"no trial finished: raise tune\.minutes"):
        kshot.tune("lpd", keys | {"finetune.steps": 10**6}, tune=tune)


def test_pretraining_trials_run_on_two_workers_and_share_the_shards(keys, tmp_path, capsys):
    keys |= CORPUS | {"workers": 2, "finetune.steps": 0, "pretrain.lr": 1e-2}
    metrics = kshot.tune("lpd", keys, tune={"space": {"pretrain.temperature": [0.05, 1]}})
    best, other = table_in(tmp_path / "run")
    assert float(best["dev"]) == metrics["finetune"]["best_score"] > float(other["dev"])
    fingerprint = json.loads((tmp_path / "run/encoder/fingerprint.json").read_text())
    assert fingerprint["pretrain.temperature"] == float(best["pretrain.temperature"])
    assert "pretrain: already done" in capsys.readouterr().err
    assert not (tmp_path / "run/checkpoints").exists()


def test_the_lmbff_protocol_is_one_command(bert, topics, tmp_path):
    for split in 1, 2:
        save_texts(tmp_path / f"train-{split}.csv", topics[split::3])
        save_texts(tmp_path / f"dev-{split}.csv", topics[split::4])
    files = {name: tmp_path / f"{name}-{{split}}.csv" for name in ("train", "dev")}
    metrics = kshot.tune(
        "lmbff",
        files | {"finetune.steps": 4, "finetune.batch": 4, "tune.splits": [1, 2]},
        model=bert,
        output=tmp_path / "run",
        test=save_texts(tmp_path / "test.csv", topics),
        prompt={"words": WORDS, "template": "={text} is {mask}."},
    )
    scores = [run["test"]["accuracy"] for run in metrics["splits"].values()]
    assert metrics["test"]["accuracy"] == pytest.approx(statistics.mean(scores), abs=1e-5)
    assert metrics["test"]["deviation"] == pytest.approx(abs(scores[0] - scores[1]) / 2, abs=1e-5)
    assert len(table_in(tmp_path / "run/split-2")) == 3  # setting the batch took it off the grid
    assert "seed: 2" in (tmp_path / "run/split-2/best.yaml").read_text()
    assert list(describe_run(metrics))[-1].startswith("Test, over the splits")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "nothing to search"),
        ({"tune.space.finetune.lrr": [1]}, "the nearest is 'finetune.lr'"),
        ({"tune.space.finetune.lr": [1, -1]}, r"tune\.space\.finetune\.lr: .* greater than 0"),
        ({"tune.space.finetune.lr": "2..1"}, "low below high"),
        ({"tune.space.finetune.way": [5, 99]}, "needs 99 relations"),
        ({"tune.space.pretrain.lr": [1, 2]}, "no stage of this run changes"),
        ({"tune.space.seed": [1, 2], "dev": None}, "set dev"),
    ],
)
def test_mistakes_show_before_any_trial(keys, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        kshot.tune("lpd", keys | changes)
    assert not (tmp_path / "run").exists()
