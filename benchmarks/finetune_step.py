"""Times one episodic fine-tuning step of kshot, of the LPD authors' recipe and of stock padding.

All take the same episodes at the same precision, with dropout and AdamW, and run in turn.

    KSHOT_DATA=... python benchmarks/finetune_step.py
"""

import argparse
import os
import statistics
import sys
import time
from functools import partial

import torch

from kshot.configs.loading import load_settings
from kshot.data_pipeline.readers.fewrel import read_descriptions, read_examples
from kshot.data_pipeline.relations.episodes import EpisodeBatches, Task
from kshot.data_pipeline.storage import Location
from kshot.trainer.encoder import Encoder
from kshot.trainer.engine import Engine
from kshot.trainer.gradients import accumulate_gradients
from kshot.trainer.hardware import compute_dtype, current_device
from kshot.trainer.loop import tokens_that_fit
from kshot.trainer.relations.losses import episode_loss
from kshot.trainer.relations.model import RelationModel
from kshot.trainer.world import World


def kshot_step(network, settings, loss, dtype):
    engine = Engine(Encoder(network, dtype).train(), settings)
    chunk_tokens = tokens_that_fit(engine.encoder)

    def step(batch):
        accumulate_gradients(
            engine, World(), batch, loss, chunk_tokens=chunk_tokens, seed=0, step=1
        )
        engine.step(settings.lr)

    return step


def padded_step(network, settings, loss, dtype, *, length, fused):
    """Stock transformers, padded to `length` or else to the batch's longest."""
    network.train()
    optimizer = torch.optim.AdamW(network.parameters(), settings.lr, fused=fused)
    tensor = partial(torch.as_tensor, device=network.device)

    def step(batch):
        packed = batch.sequences
        ids, mask = packed.padded(network.config.pad_token_id, length)
        with torch.autocast(network.device.type, dtype, enabled=dtype != torch.float32):
            states = network(tensor(ids), attention_mask=tensor(mask)).last_hidden_state
        vectors = states[torch.arange(len(ids))[:, None], tensor(packed.readout)].flatten(1)
        loss(vectors.float(), tensor(batch.labels))["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def seconds(step, batch):
    started = time.perf_counter()
    step(batch)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--precision", default="bf16", choices=["bf16", "fp32"])
    parser.add_argument("--steps", type=int, default=5, help="timed, after one to warm up")
    arguments = parser.parse_args()
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")

    fewrel = Location.of(os.environ["KSHOT_DATA"]) / "fewrel"
    settings = load_settings("lpd", {"output": "unused"}).finetune
    load = partial(RelationModel.load, arguments.model, read_descriptions(fewrel / "pid2name.json"))
    pool = load().pool(read_examples(fewrel / "train_wiki_partial.json.gz"))
    batches = [EpisodeBatches(pool, settings, 0)(n, 0, 1) for n in range(arguments.steps + 1)]
    task = Task(settings.way, settings.shot, settings.queries)
    loss = partial(episode_loss, task=task, dropout=settings.vector_dropout)
    device = current_device()
    dtype = compute_dtype(arguments.precision, device)
    builders = {
        "kshot": kshot_step,
        "authors' recipe": partial(padded_step, length=settings.max_length, fused=False),
        "stock, padded to the longest": partial(padded_step, length=None, fused=True),
    }
    steps = {
        name: build(load().network.to(device), settings, loss, dtype)
        for name, build in builders.items()
    }

    rounds = [{name: seconds(step, batch) for name, step in steps.items()} for batch in batches][1:]
    medians = {name: statistics.median(timings[name] for timings in rounds) for name in steps}
    tokens = statistics.mean(len(batch.sequences.ids) for batch in batches[1:])
    print(f"{arguments.model}, {arguments.precision}, {device.type}, {tokens:.0f} tokens a step")
    for name, median in medians.items():
        print(f"{name:30} {median:7.3f} s  {median / medians['kshot']:5.2f}x kshot's time")


if __name__ == "__main__":
    main()
