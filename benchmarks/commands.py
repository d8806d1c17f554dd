"""Commands and Python calls as a user meets them, start-up included, on few and on many inputs.

The models have two small layers, so that whatever is not a matrix product shows. A command's memory
never reads below this script's own, about 0.5 GB.

    KSHOT_DATA=... python -m benchmarks.commands [--sizes 1 100 100000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from transformers import AutoModelForMaskedLM, AutoTokenizer

from kshot import Classifier
from kshot.configs.texts import Columns
from kshot.data_pipeline.readers.texts import read_texts
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from tests.tiny import save_texts


def command(title, *arguments, status=0):
    started, quiet = (
        time.perf_counter(),
        {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL},
    )
    process = subprocess.Popen([sys.executable, "-m", "kshot", *map(str, arguments)], **quiet)
    _, ended, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ended)
    assert process.returncode == status, arguments
    print(
        f"{time.perf_counter() - started:8.2f} s {usage.ru_maxrss / 1e6:5.1f} GB  {title}",
        flush=True,
    )


def call(title, work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    print(f"{time.perf_counter() - started:8.2f} s{'':11}{title}", flush=True)


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 100, 100_000])
    sizes, data = parser.parse_args().sizes, Path(os.environ["KSHOT_DATA"])
    model, train = folder / "small", data / "lmbff/SST-2/16-42/train.tsv"
    AutoModelForMaskedLM.from_pretrained("google/bert_uncased_L-2_H-128_A-2").save_pretrained(model)
    AutoTokenizer.from_pretrained("google-bert/bert-base-uncased").save_pretrained(model)
    short = read_texts(Location.of(data / "lmbff/SST-2/test.tsv"), Columns()).texts
    words = " ".join(text.parts[0] for text in short).split()
    long = [Text((" ".join(words[n : n + 430]),), text.label) for n, text in enumerate(short)]

    command("--help", "--help")
    command("a mistyped key", "run", "lpd", "output=x", "sed=1", status=2)
    common = f"model={model}", f"train={train}"
    command("run classify", "run", "classify", f"output={folder}/a", f"embedder={model}", *common)
    keys = f"output={folder}/b", "finetune.steps=100", "prompt.max_length=512"
    command("run lmbff/sst-2, 100 steps", "run", "lmbff/sst-2", *keys, *common)
    command("inspect", "inspect", folder / "b")
    command("evaluate, FewRel's val_wiki", "evaluate", model, data / "fewrel/val_wiki.json.gz")
    classifier = Classifier.load(folder / "a/model")
    classifier.predict(["The first call lays out the weights."])
    for size in sizes:
        for kind, texts in {"short": short, "512-token": long}.items():
            file = save_texts(folder / "texts.csv", chosen := list(islice(cycle(texts), size)))
            command(f"predict, {size:,} {kind} texts", "predict", folder / "b/model", file)
            if size * len(texts[0].parts[0]) < 10**8:
                plain = [text.parts[0] for text in chosen]
                call(f"Classifier.predict, {size:,} {kind} texts", classifier.predict, plain)


if __name__ == "__main__":
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
