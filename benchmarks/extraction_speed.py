"""`kshot predict` on T-REx's passages with its entity list, and on a sentence of 200 mentions.

KSHOT_DATA=... python -m benchmarks.extraction_speed MODEL [DOCUMENTS ...]
"""

import gzip
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import command
from kshot.cli import SAMPLE


def main(trex, folder, model, *sizes):
    lines, file = (
        gzip.decompress((trex / "documents.jsonl.gz").read_bytes()).splitlines(True),
        folder / "in.jsonl",
    )
    predict = "predict", model, file, "--support", SAMPLE / "relations.md"
    for size in map(int, sizes or (1, 400, 4000)):
        file.write_bytes(b"".join(lines[:: len(lines) // size][:size]))
        command(f"{size:,} documents", *predict, "--entities", trex / "entities.tsv.gz")
    mentions = [[6 * number, 6 * number + 4] for number in range(200)]
    text = ", ".join(f"N{number:03}" for number in range(200))
    file.write_text(json.dumps({"text": text, "mentions": mentions}))
    command("one sentence of 200 mentions", *predict)


if __name__ == "__main__":
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")
    with tempfile.TemporaryDirectory() as name:
        main(Path(os.environ["KSHOT_DATA"]) / "trex", Path(name), *sys.argv[1:])
