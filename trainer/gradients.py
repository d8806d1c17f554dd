"""The gradient of one global batch, however it is spread over workers and memory chunks.

The loss is computed on everyone's vectors, detached. Its gradient with respect to them is then
pushed back through the encoder, chunk by chunk (gradient caching: Gao et al. 2021).
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from kshot.data_pipeline.batches import Batch
from kshot.data_pipeline.randomness import seeded
from kshot.trainer.encoder import Features
from kshot.trainer.engine import Engine
from kshot.trainer.hardware import to_device
from kshot.trainer.objective import Loss
from kshot.trainer.world import World


def accumulate_gradients(
    engine: Engine,
    world: World,
    batch: Batch,
    loss: Loss,
    *,
    chunk_tokens: int,
    seed: int,
    step: int,
    scaled: Callable[[Tensor], Tensor] = lambda loss: loss,
) -> dict[str, Tensor | float]:
    """Leaves the gradient in the engine, and returns the global batch's figures."""
    packed = batch.sequences
    sequences, tokens, targets, shortened = world.exchange(
        len(packed),
        len(packed.ids),
        len(packed.predicted),
        int(packed.shortened.sum()),
    )
    # All workers take the same number of chunks, because ZeRO communicates in every pass.
    chunks = packed.split(min(math.ceil(max(tokens) / chunk_tokens), *sequences))

    def encode(index: int) -> Features:
        _seed_dropout(seeded(seed, "encoder dropout", step, world.rank, index))
        return engine.forward(chunks[index])

    fits = len(chunks) == 1
    with torch.set_grad_enabled(fits):
        first_pass = [encode(index) for index in range(len(chunks))]

    mine = torch.cat([features.vectors.detach() for features in first_pass])
    vectors = world.gather(mine, batch.rows, batch.global_size).requires_grad_()
    my_labels = to_device(batch.labels, mine.device)
    labels = world.gather(my_labels, batch.rows, batch.global_size)
    _seed_dropout(seeded(seed, "loss dropout", step))
    figures = loss(vectors, labels)
    (pull,) = torch.autograd.grad(figures["loss"], vectors)

    token_weight = 1 / max(sum(targets), 1)
    pulls = pull[batch.rows.start : batch.rows.stop].split([len(chunk) for chunk in chunks])
    for index, chunk_pull in enumerate(pulls):
        features = first_pass[0] if fits else encode(index)
        surrogate = (features.vectors * chunk_pull).sum() + features.token_loss * token_weight
        engine.backward(scaled(surrogate))

    report: dict[str, Tensor | float] = {name: value.detach() for name, value in figures.items()}
    if sum(targets):
        token_loss = torch.stack([features.token_loss.detach() for features in first_pass]).sum()
        report["mlm_loss"] = world.sum(token_loss) * token_weight
    return report | {"tokens": sum(tokens), "shortened": sum(shortened)}


def _seed_dropout(rng: np.random.Generator) -> None:
    """Seeding each pass makes the replay and a resumed run exact, with no state to save."""
    seed = int(rng.integers(2**63))
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed(seed)
