"""A short `relations` run on each of four folds of FewRel's training relations, for choosing keys.

A fold trains on 48 relations and is scored on the other 16, so the validation sets stay unseen.

    KSHOT_DATA=... python -m benchmarks.held_out [KEY=VALUE ...]
"""

import gzip
import json
import os
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

import kshot
from kshot.configs.loading import parse_overrides

FOLDS, SENTENCES_SCORED = 4, 50
SHORT_RUN = {
    "model": "sentence-transformers/all-MiniLM-L6-v2",
    "finetune.steps": 130,
    "finetune.way": 24,
    "finetune.negatives": 8,
    "finetune.lr": 1.5e-4,
}
TASKS = {
    "10-way 1-shot": {"way": 10, "shot": 1},
    "10-way 5-shot": {"way": 10, "shot": 5},
    "5-way 1-shot, 50% none": {"shot": 1, "none_rate": 0.5},
    "5-way 5-shot, 50% none": {"shot": 5, "none_rate": 0.5},
}


def score_fold(examples, held_out, keys, folder):
    train, dev = folder / "train.json", folder / "dev.json"
    train.write_text(json.dumps({r: rows for r, rows in examples.items() if r not in held_out}))
    dev.write_text(json.dumps({r: examples[r][:SENTENCES_SCORED] for r in held_out}))
    kshot.run("relations", keys, train=train, output=folder / "run")
    return [kshot.evaluate(folder / "run/model", dev, **t)["accuracy"] for t in TASKS.values()]


def main(fewrel, overrides):
    examples = json.loads(gzip.decompress((fewrel / "train_wiki_partial.json.gz").read_bytes()))
    relations = random.Random(0).sample(sorted(examples), len(examples))
    keys, scores = SHORT_RUN | {"descriptions": fewrel / "pid2name.json"} | overrides, []
    for fold in range(FOLDS):
        with tempfile.TemporaryDirectory() as folder:
            scores.append(score_fold(examples, relations[fold::FOLDS], keys, Path(folder)))
    for name, folds in zip(TASKS, 100 * np.array(scores).T, strict=True):
        print(f"{name}: {folds.mean():.1f}, from {folds.round(1).tolist()}")


if __name__ == "__main__":
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")
    main(Path(os.environ["KSHOT_DATA"]) / "fewrel", parse_overrides(sys.argv[1:]))
