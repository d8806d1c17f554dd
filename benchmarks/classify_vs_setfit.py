"""`kshot run classify` and SetFit, each with its defaults, in turn on LM-BFF's split 42.

Each is timed as a new process: start-up, training, saving and scoring the test file. Results are
kept in --output, so the same command continues an interrupted comparison.

    python -m venv /tmp/setfit && /tmp/setfit/bin/pip install setfit
    KSHOT_DATA=... python benchmarks/classify_vs_setfit.py --setfit-python /tmp/setfit/bin/python
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from kshot.configs.texts import Columns
from kshot.data_pipeline.readers.texts import read_texts
from kshot.data_pipeline.storage import Location

TASKS = ("SST-2", "cr", "sst-5", "trec")
SETFIT = """
import json, sys
from datasets import Dataset
from setfit import SetFitModel, Trainer
train, test = json.load(sys.stdin)
model = SetFitModel.from_pretrained("sentence-transformers/all-mpnet-base-v2")
trainer = Trainer(model=model, train_dataset=Dataset.from_dict(train))
trainer.train()
model.save_pretrained("model")
hits = [int(a) == b for a, b in zip(model.predict(test["text"]), test["label"])]
json.dump({"test": {"accuracy": sum(hits) / len(hits)}}, open("metrics.json", "w"))
"""


def run_kshot(train, test, folder):
    keys = [f"train={train}", f"test={test}", f"output={folder}"]
    subprocess.run([sys.executable, "-m", "kshot", "run", "classify", *keys], stdout=2, check=True)


def run_setfit(train, test, folder, python):
    def columns(file):
        texts = read_texts(Location.of(file), Columns()).texts
        return {"text": [t.parts[0] for t in texts], "label": [int(t.label) for t in texts]}

    data = json.dumps([columns(train), columns(test)]).encode()
    subprocess.run([python, "-c", SETFIT], input=data, cwd=folder, stdout=2, check=True)


def measure(run, task, folder):
    result = folder / "result.json"
    if not result.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (train,), (test,) = task.glob("16-42/train.*"), task.glob("test.*")
        started = time.perf_counter()
        run(train, test, folder)
        seconds = time.perf_counter() - started
        accuracy = json.loads((folder / "metrics.json").read_text())["test"]["accuracy"]
        result.write_text(json.dumps([100 * accuracy, seconds]))
    return json.loads(result.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--setfit-python", help="without it, only kshot runs")
    parser.add_argument("--output", type=Path, default=Path("runs/classify-vs-setfit"))
    arguments = parser.parse_args()
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")

    systems = {"kshot": run_kshot}
    if arguments.setfit_python:
        systems["SetFit"] = partial(run_setfit, python=arguments.setfit_python)
    for name, run in systems.items():
        rows = []
        for task in (Path(os.environ["KSHOT_DATA"]).resolve() / "lmbff" / task for task in TASKS):
            rows.append(measure(run, task, arguments.output / name / task.name))
            print(f"{name:7}{task.name:6}{rows[-1][0]:6.1f}{rows[-1][1]:7.0f} s", flush=True)
        accuracies, seconds = zip(*rows, strict=True)
        print(f"{name:7}{'all':6}{statistics.mean(accuracies):6.1f}{sum(seconds):7.0f} s")


if __name__ == "__main__":
    main()
