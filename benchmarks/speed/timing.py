"""Clocks, memory, and the machine's limit."""

import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch

from kshot.trainer.hardware import compute_dtype, current_device


class Result(NamedTuple):
    seconds: float
    peak_bytes: int
    flops: float
    """Of the weights' matrix products that the work cannot do without."""


def in_new_process(work, *arguments):
    """No contender inherits another's caches, allocator or peak of memory."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.speed.training", "benchmarks.speed.inference"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(work, *arguments).result()


def clock():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds_of(work, *arguments):
    started = clock()
    work(*arguments)
    return clock() - started


def result(seconds, flops=0):
    if torch.cuda.is_available():
        return Result(seconds, torch.cuda.max_memory_allocated(), flops)
    return Result(seconds, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, flops)


def layer_flops(config, tokens, read_out):
    """Of one forward pass. The last layer needs all but its attention only where it is read."""
    width = config.hidden_size
    attention, rest = 3 * width**2, width**2 + 2 * width * config.intermediate_size
    layers = config.num_hidden_layers
    return 2 * (tokens * (layers * attention + (layers - 1) * rest) + read_out * rest)


def matrix_peak(precision):
    """The best rate over some large shapes."""
    device = current_device()
    dtype, rates = compute_dtype(precision, device), []
    scale = 4 if device.type == "cuda" else 1
    for rows, inner, columns in (2048, 2048, 2048), (4096, 768, 3072), (4096, 3072, 768):
        shapes = (scale * rows, scale * inner), (scale * columns, scale * inner)
        left, right = (torch.randn(shape, dtype=dtype, device=device) for shape in shapes)
        out = left @ right.T
        times = [
            seconds_of(lambda *pair, out=out: torch.mm(*pair, out=out), left, right.T)
            for _ in range(20)
        ]
        rates.append(2 * scale**3 * rows * inner * columns / statistics.median(times))
    name = torch.cuda.get_device_name() if scale > 1 else f"{torch.get_num_threads()} CPU threads"
    return f"{name}, {str(dtype).removeprefix('torch.')}", max(rates)
