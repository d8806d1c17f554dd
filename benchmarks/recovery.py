"""How soon a job on two nodes fails for a bad request, and trains again after a loss.

python -m benchmarks.recovery
"""

import tempfile
import time
from pathlib import Path

from tests.cluster.namespaces import HEAD, WORKER, Cluster
from tests.cluster.test_two_nodes import TRAINING, Run
from tests.tiny import LABELLED, QUICK, make_model


def timed(event, work):
    started = time.perf_counter()
    work()
    print(f"{time.perf_counter() - started:5.1f} s  {event}", flush=True)


def main(cluster, folder):
    cluster.start(HEAD)
    cluster.start(WORKER)
    keys = QUICK | {"model": make_model(folder / "bert", "bert"), "train": LABELLED["train"]}
    keys |= {"output": folder / "run", "finetune.steps": 10**6, "checkpoint.every": 1}

    def refused(**changes):
        assert cluster.submit("run lpd", keys | changes).returncode == 2

    timed("too many workers, to the exit", lambda: refused(workers=3))
    timed("an unshared output, to the exit", lambda: refused(output=cluster.private / "run"))
    run = Run(cluster, keys | {"workers": "1..2"})
    timed("submitted, to the first steps", lambda: (run.submit(), run.advance()))
    cluster.processes(WORKER, TRAINING)[0].kill()
    timed("a killed worker, to the next steps", run.advance)
    cluster.lose(WORKER)
    timed("a lost node, to the next steps", run.advance)


if __name__ == "__main__":
    with Cluster() as two_nodes, tempfile.TemporaryDirectory() as name:
        main(two_nodes, Path(name))
