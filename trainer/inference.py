"""Encoding many sequences without gradients, on one worker or all of them."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from kshot.data_pipeline.batches import Encoded, Packed, share
from kshot.data_pipeline.records import Text
from kshot.trainer.hardware import current_device
from kshot.trainer.linear import constant_weights
from kshot.trainer.objective import Forward
from kshot.trainer.progress import OnProgress, Progress, ignore_progress
from kshot.trainer.world import World

# A CPU is fastest while a pass stays in its cache, and a GPU once it is full.
_TOKENS_PER_PASS = {"cpu": 2048, "cuda": 65536}
_TEXTS_AT_ONCE = 4096


@torch.no_grad()
def embed(
    forward: Forward,
    sequences: Sequence[Encoded],
    world: World,
    on_progress: OnProgress = ignore_progress,
) -> Tensor:
    """One vector per sequence, in the given order, on every worker."""
    # Sorted by length, a pass is one attention group with hardly any padding.
    order = sorted(range(len(sequences)), key=lambda index: len(sequences[index].ids))
    tokens = sum(len(sequence.ids) for sequence in sequences)
    passes = math.ceil(tokens / _TOKENS_PER_PASS[current_device().type] / world.size)
    # ZeRO-3 needs every worker in every pass, so a worker with no rows repeats the first.
    rows = share(len(order), world.rank, world.size)
    packed = Packed.of([sequences[order[row]] for row in rows or [0]])
    chunks = packed.split(max(1, min(passes, len(order) // world.size)))
    vectors = []
    with constant_weights():
        for done, chunk in enumerate(chunks, start=1):
            vectors.append(forward(chunk).vectors)
            on_progress(Progress("encode", done, len(chunks)))
    by_length = world.gather(torch.cat(vectors)[: len(rows)], rows, len(order))
    return by_length[torch.tensor(order).argsort()]


def in_portions(
    texts: Sequence[Text], on_progress: OnProgress
) -> Iterator[tuple[Sequence[Text], OnProgress]]:
    """So that the tokens in memory do not grow with the input."""
    if len(texts) <= _TEXTS_AT_ONCE:
        yield texts, on_progress
        return
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        on_progress(Progress("read texts", start, len(texts)))
        yield texts[start : start + _TEXTS_AT_ONCE], ignore_progress


def embed_windows(
    forward: Forward, windows: Sequence[Sequence[Encoded]], on_progress: OnProgress
) -> Tensor:
    """For each text the mean of its windows' vectors, on the CPU."""
    vectors = embed(forward, [window for text in windows for window in text], World(), on_progress)
    counts = torch.tensor([len(text) for text in windows])
    return torch.segment_reduce(vectors.cpu(), "mean", lengths=counts)
