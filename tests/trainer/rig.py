"""Pre-training on a tiny model, piece by piece, in this process or on two real ranks."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file

from kshot.data_pipeline.corpus.shards import Shards
from kshot.data_pipeline.outputs import Output
from kshot.data_pipeline.relations.pairs import PairBatches
from kshot.data_pipeline.storage import Location
from kshot.trainer.checkpoints import Checkpoints
from kshot.trainer.gradients import accumulate_gradients
from kshot.trainer.job import Job
from kshot.trainer.progress import ignore_progress
from kshot.trainer.relations.losses import contrastive_loss
from kshot.trainer.relations.model import RelationModel
from kshot.trainer.relations.training import pretrain
from kshot.trainer.world import World, keep_on_loopback
from tests import plain
from tests.tiny import quick_settings


class Interrupted(Exception):
    pass


def job_in(folder, model, **keys):
    root, fingerprint = Location.of(folder), {"test": 1}
    return Job(
        quick_settings(model, folder, **keys),
        Output(root / "model", fingerprint),
        Checkpoints(root / "checkpoints", fingerprint),
        root / "tensorboard",
    )


def weights_in(folder):
    return load_file(folder / "model" / "model.safetensors")


def assert_same_weights(actual, expected, atol=1e-5):
    # The key's bias cancels in the softmax: its gradient is rounding noise, which Adam amplifies.
    actual, expected = (
        {name: value for name, value in weights_in(folder).items() if "key.bias" not in name}
        for folder in (actual, expected)
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=atol)


@dataclass
class Pretraining:
    model: Path
    shards: Shards

    @property
    def settings(self):
        # Seven pairs, so that two workers' shares differ.
        return quick_settings(self.model, "out", pretrain={"pairs": 7, "clip": None}).pretrain

    def load(self):
        return RelationModel.load(Location.of(self.model), {}, max_length=64, language_head=True)

    def batch(self, world):
        batches = PairBatches(self.shards, self.load().encoding, {}, self.settings, seed=0)
        return batches(1, world.rank, world.size)

    def accumulate(self, engine, chunk_tokens, **options):
        world = World.current()
        loss = partial(contrastive_loss, temperature=self.settings.temperature)
        return accumulate_gradients(
            engine,
            world,
            self.batch(world),
            loss,
            chunk_tokens=chunk_tokens,
            seed=0,
            step=1,
            **options,
        )

    def plain_gradients(self):
        network, batch = self.load().network, self.batch(World())
        return plain.pretraining_gradients(network, batch, self.settings.temperature)

    def run(self, folder, interrupt_at=None, **keys):
        """The real stage, with a checkpoint every other step. Returns the steps that it took."""
        job, steps = job_in(folder, self.model, checkpoint={"every": 2}, **keys), []
        original = PairBatches.__call__

        def batch(batches, step, *place):
            if step == interrupt_at:
                raise Interrupted
            steps.append(step)
            return original(batches, step, *place)

        with pytest.MonkeyPatch.context() as patch, suppress(Interrupted):
            patch.setattr(PairBatches, "__call__", batch)
            pretrain(job, Location.of(self.model), {}, self.shards.folder, ignore_progress)
        return steps


def on_two_ranks(work, folder, *arguments):
    """Runs `work(folder, *arguments)` in two new processes that share a process group."""
    torch.multiprocessing.spawn(_rank, (work, folder, arguments), nprocs=2)


def _rank(rank, work, folder, arguments):
    torch.set_num_threads(1)
    keep_on_loopback()
    os.environ |= {"LOCAL_RANK": str(rank), "RANK": str(rank), "WORLD_SIZE": "2"}
    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", store, timedelta(seconds=120), world_size=2, rank=rank)
    work(folder, *arguments)
    dist.destroy_process_group()
