"""`kshot prepare` at scale: its time beside the bare tokenizer's, and all its processes' memory.

The passages are T-REx's, repeated, each copy made distinct by a word in every sentence. The large
graph is T-REx's, with generated entities and triples added.

    KSHOT_DATA=... python -m benchmarks.preparation
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from transformers import AutoTokenizer

MODEL = "google-bert/bert-base-uncased"


def text_of(file):
    return gzip.decompress(file.read_bytes()).decode()


def write_passages(file, trex, count):
    texts = [
        json.loads(line)["text"] for line in text_of(trex / "documents.jsonl.gz").split("\n")[:-1]
    ]
    with file.open("w") as stream:
        for number in range(count):
            text = f"{texts[number % len(texts)]} ".replace(". ", f" n{number}. ")
            print(
                json.dumps({"text": text if f"n{number}." in text else f"{text}n{number}"}),
                file=stream,
            )


def write_graph(folder, trex, entities, triples):
    """Generated names are two or three of the real names' words."""
    real = {k: text_of(trex / f"{k}.tsv.gz") for k in ("entities", "triples")}
    words = sorted({w for w in real["entities"].split() if w.isalpha() and w.istitle()})
    ids, rng = (
        [line.partition("\t")[0] for line in real["entities"].splitlines()],
        np.random.default_rng(0),
    )
    with (folder / "entities.tsv").open("w") as stream:
        stream.write(real["entities"])
        for a, b, c in rng.integers(len(words), size=(entities - len(ids), 3)).tolist():
            ids.append(f"G{len(ids)}")
            stream.write(f"{ids[-1]}\t{words[a]} {words[b]}\t{words[a]} {words[c]} {words[b]}\n")
    with (folder / "triples.tsv").open("w") as stream:
        stream.write(real["triples"])
        for _ in range(100):
            rows = rng.integers([entities, 800, entities], size=(triples // 100, 3)).tolist()
            stream.writelines(f"{ids[h]}\tR{r}\t{ids[t]}\n" for h, r, t in rows)


def tokenizer_seconds(file):
    tokenizer, seconds = AutoTokenizer.from_pretrained(MODEL).backend_tokenizer, 0
    with file.open() as lines:
        while texts := [json.loads(line)["text"] for line in islice(lines, 10_000)]:
            started = time.perf_counter()
            tokenizer.encode_batch(texts)
            seconds += time.perf_counter() - started
    return seconds


def prepare(title, documents, graph, suffix=""):
    """Memory is the peak of all processes together, with shared pages counted once."""
    keys = {"documents": documents} | {
        k: graph / f"{k}.tsv{suffix}" for k in ("triples", "entities")
    }
    with tempfile.TemporaryDirectory() as output:
        command = [
            "prepare",
            "lpd",
            f"output={output}",
            *(f"corpus.{k}={v}" for k, v in keys.items()),
        ]
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, "-m", "kshot", *command])
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    print(f"{title}: {time.perf_counter() - started:.0f} s, {peak / 1e9:.1f} GB", flush=True)


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=1_500_000)
    parser.add_argument("--entities", type=int, default=5_000_000)
    parser.add_argument("--triples", type=int, default=20_000_000)
    sizes, trex = parser.parse_args(), Path(os.environ["KSHOT_DATA"]) / "trex"
    for count in sizes.passages // 3, sizes.passages:
        write_passages(passages := folder / "passages.jsonl", trex, count)
        prepare(f"{count:,} passages, T-REx's graph", passages, trex, ".gz")
    print(f"the bare tokenizer: {tokenizer_seconds(passages):.0f} s", flush=True)
    write_graph(folder, trex, sizes.entities, sizes.triples)
    prepare(f"{sizes.entities:,} entities, {sizes.triples:,} triples", passages, folder)


if __name__ == "__main__":
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
