"""Runs an LM-BFF recipe on the authors' splits, and prints the mean and deviation of its score.

KSHOT_DATA=... python benchmarks/lmbff_splits.py SST-2 model=FacebookAI/roberta-base
"""

import argparse
import os
import statistics
import sys
from pathlib import Path

import kshot
from kshot.configs.loading import parse_overrides


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", help="a folder of $KSHOT_DATA/lmbff")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--seeds", type=int, nargs="+", default=[13, 21, 42, 87, 100])
    parser.add_argument("--output", type=Path, default=Path("runs/lmbff"))
    arguments = parser.parse_args()
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")

    task, scores = Path(os.environ["KSHOT_DATA"]) / "lmbff" / arguments.task, []
    for seed in arguments.seeds:
        files = {file.stem: file for file in (*task.glob(f"16-{seed}/*"), *task.glob("test.*"))}
        keys = files | {"seed": seed, "baseline": False} | parse_overrides(arguments.overrides)
        output = arguments.output / f"{task.name}-{seed}"
        test = kshot.run(f"lmbff/{task.name.lower()}", keys, output=output)["test"]
        scores.append(100 * test[test["metric"]])
        print(f"{task.name}, split {seed}: {test['metric']} {scores[-1]:.1f}", flush=True)
    print(f"{task.name}: {statistics.mean(scores):.1f} ({statistics.pstdev(scores):.1f})")


if __name__ == "__main__":
    main()
