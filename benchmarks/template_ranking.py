"""Ranking 20 templates by default, and by fine-tuning each to the end, on LM-BFF's SST-2 splits.

T5 writes each split's templates once, untimed. A time is the whole search stage, on a Ray that is
already up. The same command continues an interrupted comparison.

    KSHOT_DATA=... python -m benchmarks.template_ranking [key=value ...]
"""

import argparse
import json
import os
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import kshot
from kshot.configs.loading import load_settings, parse_overrides
from kshot.execution import Executor, executor_for
from kshot.pipeline import complete, plan
from kshot.trainer.progress import ignore_progress

KEYS = {
    "model": "distilbert/distilroberta-base",
    "baseline": False,
    "finetune.steps": 90,
    "finetune.dev_every": 10,
    "finetune.lr": 2e-5,
}


def write_templates(keys, file):
    from kshot.trainer.prompts.template_search import propose_templates

    settings = load_settings("lmbff/sst-2", keys | {"output": "-"})
    train = plan(settings, None, Executor())[0].data.train
    found = propose_templates(
        "google-t5/t5-base", settings.prompt, train, 20, "auto", ignore_progress
    )
    file.write_text("\n".join(prompt.template for prompt in found))


def measure(keys, stack):
    result = keys["output"].with_suffix(".json")
    if not result.exists():
        settings = load_settings("lmbff/sst-2", keys)
        executor = executor_for(settings, stack)
        executor.connect()
        search, started = plan(settings, None, executor)[:1], time.perf_counter()
        complete(search, search)
        seconds, metrics = time.perf_counter() - started, kshot.run("lmbff/sst-2", keys)
        result.write_text(json.dumps([seconds, 100 * metrics["test"]["accuracy"]]))
    return json.loads(result.read_text())


def main(stack):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--output", type=Path, default=Path("runs/template-ranking"))
    arguments = parser.parse_args()
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")

    task, rows = Path(os.environ["KSHOT_DATA"]).resolve() / "lmbff/SST-2", []
    (output := arguments.output.resolve()).mkdir(parents=True, exist_ok=True)
    print("split  default: seconds, test  exhaustive: seconds, test")
    for seed in 13, 21, 42, 87, 100:
        files = {file.stem: file for file in (*task.glob(f"16-{seed}/*"), task / "test.tsv")}
        keys = KEYS | files | {"seed": seed} | parse_overrides(arguments.overrides)
        if not (templates := output / f"templates-{seed}.txt").exists():
            write_templates(keys, templates)
        keys["search.template_file"], row = templates, []
        for exhaustive in False, True:
            folder = output / f"{'exhaustive' if exhaustive else 'default'}-{seed}"
            row += measure(keys | {"search.exhaustive": exhaustive, "output": folder}, stack)
        rows.append(row)
        print(f"{seed:5}", *(f"{figure:11.1f}" for figure in row), flush=True)
    print(" mean", *(f"{statistics.mean(column):11.1f}" for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    with ExitStack() as connections:
        main(connections)
