"""Jobs on a real cluster of two nodes with one core each, as a user submits them."""

import json
import shutil
import sys
import time
from contextlib import suppress

import psutil
import pytest
import torch

import kshot
from tests.cluster.namespaces import HEAD, LAPTOP, WORKER, Cluster, needs_namespaces, wait_for
from tests.s3 import SECRET, needs_s3, s3_server
from tests.tiny import CORPUS, LABELLED, QUICK, SAMPLE
from tests.trainer.rig import assert_same_weights, weights_in

pytestmark = needs_namespaces
TRAINING = "ray::RayTrainWorker"
UPLOAD = """
import sys
from kshot.data_pipeline.storage import Location
Location.of(sys.argv[1]).copy_to(Location.of(sys.argv[2]))
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.start(HEAD)
        cluster.start(WORKER)
        yield cluster


@pytest.fixture
def small(bert, tmp_path):
    """A run of fine-tuning alone."""
    return QUICK | {"model": bert, "output": tmp_path / "run", "train": LABELLED["train"]}


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_stage_runs_across_both_nodes(cluster, bert, tmp_path):
    keys = {"model": bert, "output": tmp_path, "precision": "fp32"}
    steps = {"pretrain.steps": 4, "finetune.steps": 4}
    job = succeeded(cluster.submit("demo", keys | steps, "--detach")).strip()
    wait_for(lambda: all(cluster.processes(node, TRAINING) for node in (HEAD, WORKER)))
    assert f"job {job} is writing" in cluster.submit("demo", keys).stderr

    assert "\nTest\n  5-way 1-shot" in succeeded(cluster.kshot("attach", job))
    assert f"{job}  SUCCEEDED" in succeeded(cluster.kshot("jobs"))
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["pretrain"]["step"] == metrics["finetune"]["step"] == 4
    scores = kshot.evaluate(tmp_path / "model", SAMPLE / "test.json", precision="fp32")
    assert scores["accuracy"] == pytest.approx(metrics["test"]["accuracy"], abs=1e-3)


@needs_s3
def test_a_run_lives_on_s3_and_its_key_is_written_nowhere(cluster, bert, tmp_path):
    with s3_server(tmp_path, LAPTOP, cluster.on_laptop) as uri:
        for source, target in (bert, uri("bert")), (SAMPLE, uri("data")):
            succeeded(cluster.run(sys.executable, "-c", UPLOAD, source, target))
        files = {key: uri(f"data/{file.name}") for key, file in (CORPUS | LABELLED).items()}
        keys = {"model": uri("bert"), "output": uri("run"), "workers": 2, "checkpoint.every": 2}
        shown = succeeded(cluster.submit("run lpd", QUICK | files | keys))
        succeeded(cluster.run(sys.executable, "-c", UPLOAD, uri("run"), tmp_path / "run"))

    assert weights_in(tmp_path / "run")
    assert SECRET not in shown + cluster.kshot("jobs").stdout
    logs = [f for node in (HEAD, WORKER) for f in cluster.disk_of(node).glob("ray/*/logs/**/*")]
    assert logs
    for file in filter(lambda file: file.is_file(), [*logs, *(tmp_path / "run").rglob("*")]):
        assert SECRET.encode() not in file.read_bytes(), file


@pytest.mark.parametrize("token", ["", "wrong"])
def test_a_submission_without_the_token_is_refused(cluster, token):
    before = cluster.kshot("jobs").stdout
    result = cluster.kshot("submit", "--", "demo", RAY_AUTH_TOKEN=token)
    assert (result.returncode, "RAY_AUTH_TOKEN" in result.stderr) == (2, True)
    assert cluster.kshot("jobs").stdout == before


def assert_fails(result, cause):
    assert result.returncode == 2
    assert cause in result.stdout
    assert "Traceback" not in result.stdout


def test_too_many_workers_are_refused(cluster, small):
    result = cluster.submit("run lpd", small | {"workers": "3..4"})
    assert_fails(result, "workers=3..4 needs 3 CPUs, and the cluster can have 2")


def test_what_a_node_cannot_reach_is_named(cluster, small):
    result = cluster.submit("run lpd", small | {"output": cluster.private / "run"})
    assert_fails(result, "does not share the output")
    shutil.copy(LABELLED["train"], cluster.disk_of(HEAD))
    result = cluster.submit("run lpd", small | {"train": cluster.private / "train.json"})
    assert_fails(result, "cannot find train=")
    assert f"node {WORKER}" in result.stdout


def test_another_version_of_a_library_is_named(cluster, small):
    (installed := cluster.disk_of(WORKER) / "site/torch-2.11.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: torch\nVersion: 2.11.0\n")
    result = cluster.submit("run lpd", small)
    shutil.rmtree(installed)
    assert_fails(result, "has torch 2.11.0")


class Run:
    def __init__(self, cluster, keys):
        self._cluster, self._keys = cluster, keys
        self._checkpoints = keys["output"] / "checkpoints/model"

    def submit(self):
        self.job = succeeded(self._cluster.submit("run lpd", self._keys, "--detach")).strip()

    def advance(self):
        """Waits for two more checkpoints, as one may have been on its way."""
        goal = self.saved_step() + 2 * self._keys["checkpoint.every"]
        wait_for(lambda: self.saved_step() >= goal)

    def saved_step(self):
        names = [path.name for path in self._checkpoints.glob("step-*[0-9]")]
        return max((int(name.removeprefix("step-")) for name in names), default=0)

    def kill_while_saving(self):
        workers = [each for n in (HEAD, WORKER) for each in self._cluster.processes(n, TRAINING)]

        def is_caught():
            for worker in workers:
                worker.suspend()
            is_saving = any(self._checkpoints.glob("*.partial/*"))
            for worker in workers:
                (worker.kill if is_saving else worker.resume)()
            return is_saving

        wait_for(is_caught)

    def finish(self):
        return succeeded(self._cluster.kshot("attach", self.job))


def test_killed_workers_and_drivers_cost_nothing(cluster, small, tmp_path):
    keys = small | {"workers": 2, "zero": 2, "finetune.steps": 200, "checkpoint.every": 3}
    succeeded(cluster.submit("run lpd", keys | {"output": tmp_path / "unbroken"}))
    run = Run(cluster, keys)
    run.submit()
    run.advance()
    cluster.processes(WORKER, TRAINING)[0].kill()
    run.advance()
    run.kill_while_saving()
    run.advance()
    cluster.processes(HEAD, "python -m kshot")[0].kill()
    killed = cluster.kshot("attach", run.job)
    assert (killed.returncode, killed.stdout.count("a worker was lost")) == (1, 2)

    reached = run.saved_step()
    run.submit()
    run.finish()
    weights = weights_in(tmp_path / "run")
    torch.testing.assert_close(weights, weights_in(tmp_path / "unbroken"), rtol=0, atol=0)
    assert 18 <= reached < 200


def test_an_elastic_run_outlives_a_node_and_takes_it_back(
    cluster, small, bert_without_dropout, tmp_path
):
    keys = small | {"model": bert_without_dropout, "checkpoint.every": 3}
    keys |= {"finetune.steps": 200, "finetune.lr": 1e-5, "finetune.vector_dropout": 0}
    kshot.run("lpd", keys, output=tmp_path / "unbroken")
    run = Run(cluster, keys | {"workers": "1..2"})
    run.submit()
    run.advance()
    cluster.lose(WORKER)
    run.advance()
    (alone,) = cluster.processes(HEAD, TRAINING)
    alone.suspend()  # or it would finish before the new node is up
    cluster.start(WORKER)
    with suppress(psutil.NoSuchProcess):
        while alone.status() != psutil.STATUS_ZOMBIE:  # it crawls until it is replaced
            alone.resume()
            time.sleep(0.02)
            alone.suspend()
            time.sleep(0.2)
    log = run.finish()
    assert "a worker was lost" in log
    assert "more workers are free" in log
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_a_job_can_be_stopped(cluster, small):
    job = succeeded(
        cluster.submit("run lpd", small | {"finetune.steps": 10**6}, "--detach")
    ).strip()
    succeeded(cluster.kshot("stop", job))
    assert f"{job}  STOPPED" in cluster.kshot("jobs").stdout
    assert "no job 'other'" in cluster.kshot("stop", "other").stderr
