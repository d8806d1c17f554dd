"""Pre-training on one and on two workers of one core each, and the bytes that each sends a step.

Traffic is read from the loopback interface's counter, so run this on a quiet machine.

    KSHOT_DATA=... python -m benchmarks.scaling
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil
import torch

from benchmarks.speed.inputs import real_inputs
from benchmarks.speed.timing import clock
from benchmarks.speed.training import Pretraining
from kshot.trainer.relations.training import pretrain
from kshot.trainer.world import World
from tests.trainer.rig import on_two_ranks


def measure(folder, work, zero):
    world, marks = World.current(), []

    def mark(progress):
        marks.append((clock(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    job = replace(work.job, settings=work.settings.model_copy(update={"zero": zero}))
    pretrain(job, work.source, work.inputs.descriptions, work.shards.folder, mark)
    if world.is_leader:
        (started, before), (ended, after), steps = marks[0], marks[-1], len(marks) - 1
        seconds, sent = (ended - started) / steps, (after - before) / steps / world.size
        print(f"{world.size} workers, ZeRO {zero}: {seconds:.2f} s, {sent / 1e6:,.0f} MB from each")


def every_stage(folder, work):
    for zero in 1, 2, 3:
        measure(folder, work, zero)


if __name__ == "__main__":
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        pretraining = Pretraining(real_inputs(Path(name), "auto", compile=False))
        measure(Path(name), pretraining, zero=None)
        on_two_ranks(every_stage, Path(name), pretraining)
