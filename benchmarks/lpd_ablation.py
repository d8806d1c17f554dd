"""What prompt dropout and pre-training each do for `lpd`, on MiniLM over three seeds.

Runs take one thread each, two at a time, and resume. They are scored on the first 150 sentences
of each of FewRel's validation relations. The three seeds share one pre-trained encoder.

    KSHOT_DATA=... python -m benchmarks.lpd_ablation OUTPUT [KEY=VALUE ...]
"""

import json
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

import kshot
from kshot.configs.loading import load_settings, parse_overrides
from kshot.data_pipeline.storage import Location
from kshot.pipeline import run_stages

SEEDS = range(3)


def main(data, output, *overrides):
    output.mkdir(parents=True, exist_ok=True)
    whole = data / "fewrel/val_wiki.json.gz"
    part = {relation: rows[:150] for relation, rows in Location.of(whole).read_json().items()}
    (output / "test.json").write_text(json.dumps(part))
    shared = {
        "model": "sentence-transformers/all-MiniLM-L6-v2",
        "descriptions": data / "fewrel/pid2name.json",
        "baseline": False,
        "pretrain": {"steps": 150, "lr": 1e-4},
        "finetune": {"steps": 150, "lr": 1e-4, "warmup": 0.1},
    } | parse_overrides(overrides)
    files = {
        "documents": "documents.jsonl.gz",
        "triples": "triples.tsv.gz",
        "entities": "entities.tsv.gz",
    }
    corpus = {key: data / "trex" / name for key, name in files.items()}
    pretraining = {"output": output / "trex", "corpus": corpus, "test": whole}
    run_stages(load_settings("lpd", shared | pretraining), "pretrain")

    rows = {f"prompt dropout {rate}": {"finetune.prompt_dropout": rate} for rate in (0, 0.4, 1)}
    rows["0.4, pre-trained"] = {"model": output / "trex/encoder"}
    shared |= {"train": data / "fewrel/train_wiki_partial.json.gz", "test": output / "test.json"}
    with ProcessPoolExecutor(2, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        runs = {
            row: [
                pool.submit(
                    kshot.run, "lpd", shared | keys, seed=seed, output=output / f"{n}-{seed}"
                )
                for seed in SEEDS
            ]
            for n, (row, keys) in enumerate(rows.items())
        }
        for row, seeds in runs.items():
            tasks = [run.result()["test"]["tasks"] for run in seeds]
            points = {task: [100 * each[task]["accuracy"] for each in tasks] for task in tasks[0]}
            cells = (
                f"{t}: {statistics.mean(p):.1f} ({statistics.stdev(p):.1f})"
                for t, p in points.items()
            )
            print(f"{row:20}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")
    main(Path(os.environ["KSHOT_DATA"]), Path(sys.argv[1]).absolute(), *sys.argv[2:])
