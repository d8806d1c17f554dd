"""Training steps. kshot runs its real stages; the baselines get the same batches, ready made."""

import statistics
from functools import cached_property, partial

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig

from benchmarks.speed.timing import clock, layer_flops, result, seconds_of
from kshot.configs.loading import load_settings
from kshot.configs.texts import NO_DEMONSTRATIONS
from kshot.data_pipeline.batches import NO_TARGET
from kshot.data_pipeline.outputs import Output
from kshot.data_pipeline.prompts.inputs import PromptInputs
from kshot.data_pipeline.relations.episodes import EpisodeBatches, Task
from kshot.data_pipeline.relations.pairs import PairBatches
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import load_tokenizer, resolve_model
from kshot.trainer.cards import PromptCard
from kshot.trainer.checkpoints import Checkpoints
from kshot.trainer.hardware import autocast, current_device
from kshot.trainer.job import Job
from kshot.trainer.pretrained import load_model
from kshot.trainer.prompts import training as prompt_training
from kshot.trainer.relations import training as relation_training
from kshot.trainer.relations.losses import contrastive_loss, episode_loss
from kshot.trainer.relations.model import RelationModel
from tests.tiny import encoding_of, make_shards


class Work:
    """Steps from 1 to `warm_up` are not timed, and the next `timed` ones are."""

    warm_up, timed = 5, 5
    recipe = "lpd"

    def __init__(self, inputs):
        self.inputs, self.device = inputs, current_device()
        if self.device.type == "cuda":
            self.warm_up, self.timed = 30, 50
        steps = {"finetune.steps": self.warm_up + self.timed}
        steps |= {"pretrain.steps": self.warm_up + self.timed} if self.recipe == "lpd" else {}
        keys = {
            "output": "-",
            "train": "-",
            "precision": inputs.precision,
            "compile": inputs.compile,
        }
        self.settings = load_settings(self.recipe, keys | steps)
        nowhere = Location.of(inputs.folder / "run")
        self.job = Job(self.settings, Output(nowhere, {}), Checkpoints(nowhere, {}), None, False)

    def time_kshot(self, stage, *arguments):
        """Only the two ends of the timed steps wait for the device."""
        ends, times = (self.warm_up, self.warm_up + self.timed), []
        stage(self.job, *arguments, lambda p: p.done in ends and times.append(clock()))
        return (times[1] - times[0]) / self.timed

    def time_stock(self, network, section, batch_of, backward, fused, is_fixed):
        if is_fixed and self.device.type == "cpu":  # slow steps, which all have the same shape
            self.warm_up, self.timed = 1, 2
        network.to(self.device).train()
        optimizer = torch.optim.AdamW(network.parameters(), section.lr, fused=fused)

        def take(batches):
            for batch in batches:
                backward(batch)
                nn.utils.clip_grad_norm_(network.parameters(), section.clip)
                optimizer.step()
                optimizer.zero_grad()

        batches = self.batches(batch_of)
        take(batches[: self.warm_up])
        return result(seconds_of(take, batches[self.warm_up :]) / self.timed)

    def batches(self, batch_of):
        return [batch_of(step + 1, 0, 1) for step in range(self.warm_up + self.timed)]

    def mean_flops(self, config, batch_of):
        def flops(packed):
            masks, width = len(packed.predicted), config.hidden_size
            layers = layer_flops(config, len(packed.ids), packed.readout.size + masks)
            return 3 * (layers + 2 * masks * width * (width + config.vocab_size))

        return statistics.mean(flops(b.sequences) for b in self.batches(batch_of)[self.warm_up :])

    def tensor(self, values):
        return torch.as_tensor(values, device=self.device)

    def padded(self, network, packed, rows, length=None):
        """The stock model's outputs for some rows, padded to `length` or else to their longest."""
        ids, mask = packed.padded(network.config.pad_token_id, length)
        cut = np.s_[rows, : length or packed.lengths[rows].max()]
        with autocast(self.device, self.inputs.dtype):
            return network(
                self.tensor(ids[cut]),
                attention_mask=self.tensor(mask[cut]),
                output_hidden_states=True,
            )

    def at_readout(self, values, packed, rows):
        return values[torch.arange(len(rows))[:, None], self.tensor(packed.readout[rows])].float()


class Episodes(Work):
    def __init__(self, inputs):
        super().__init__(inputs)
        self.source, section = resolve_model(inputs.bert), self.settings.finetune
        model = RelationModel.load(self.source, inputs.descriptions)
        self.config, self.batch_of = (
            model.network.config,
            EpisodeBatches(model.pool(inputs.train), section, 0),
        )

    def kshot(self):
        data = self.inputs.descriptions, self.inputs.train, []
        seconds = self.time_kshot(relation_training.finetune, self.source, *data)
        return result(seconds, self.mean_flops(self.config, self.batch_of))

    def stock(self, buckets=1, length=None, fused=True):
        network, section = RelationModel.load(self.source, {}).network, self.settings.finetune
        task = Task(section.way, section.shot, section.queries)

        def backward(batch):
            packed, order = batch.sequences, np.argsort(batch.sequences.lengths)
            parts = [
                self.at_readout(self.padded(network, packed, rows, length)[0], packed, rows)
                for rows in np.array_split(order, buckets)
            ]
            vectors = torch.cat(parts)[self.tensor(np.argsort(order))].flatten(1)
            episode_loss(vectors, None, task, section.vector_dropout)["loss"].backward()

        return self.time_stock(network, section, self.batch_of, backward, fused, bool(length))


class Pretraining(Work):
    def __init__(self, inputs):
        super().__init__(inputs)
        self.source = resolve_model(inputs.bert)
        (folder := inputs.folder / "shards").mkdir(exist_ok=True)
        self.shards = make_shards(folder, self.source, [inputs.train])
        self.config = AutoConfig.from_pretrained(inputs.bert)

    @cached_property
    def batch_of(self):
        section, descriptions = self.settings.pretrain, self.inputs.descriptions
        return PairBatches(self.shards, encoding_of(self.source), descriptions, section, 0)

    def load(self):
        return RelationModel.load(self.source, {}, max_length=64, language_head=True)

    def kshot(self):
        data = self.inputs.descriptions, self.shards.folder
        seconds = self.time_kshot(relation_training.pretrain, self.source, *data)
        return result(seconds, self.mean_flops(self.config, self.batch_of))

    def stock(self):
        network, section = self.load().network, self.settings.pretrain

        def backward(batch):
            packed, rows = batch.sequences, np.arange(batch.global_size)
            output = self.padded(network, packed, rows, section.max_length)
            targets = np.full(output.logits.shape[:2], NO_TARGET)
            targets[packed.padded(0, section.max_length)[1]] = packed.targets
            token_loss = nn.functional.cross_entropy(
                output.logits.flatten(0, 1).float(),
                self.tensor(targets.ravel()),
                ignore_index=NO_TARGET,
            )
            vectors = self.at_readout(output.hidden_states[-1], packed, rows).flatten(1)
            losses = contrastive_loss(vectors, self.tensor(batch.labels), section.temperature)
            (token_loss + losses["loss"]).backward()

        return self.time_stock(network, section, self.batch_of, backward, True, is_fixed=True)

    def loader(self):
        steps, _ = 1000, self.batch_of(1, 0, 1)
        seconds = seconds_of(lambda: all(self.batch_of(n + 1, 0, 1) for n in range(steps)))
        return result(seconds * 15_000 / (steps * 2 * self.settings.pretrain.pairs))


class Prompts(Work):
    warm_up, timed = 5, 15
    recipe = "lmbff/sst-2"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.source, prompt = resolve_model(inputs.roberta), self.settings.prompt
        self.card = PromptCard(parts=1, prompt=prompt, demonstrations=NO_DEMONSTRATIONS)
        tokenizer = load_tokenizer(self.source)
        encoded = PromptInputs(tokenizer, prompt, NO_DEMONSTRATIONS, inputs.few_texts, 1)
        self.words, self.batch_of = encoded.words, encoded.batches(self.settings.finetune.batch, 0)

    def kshot(self):
        data = self.card, self.inputs.few_texts, [], []
        seconds = self.time_kshot(prompt_training.finetune, self.source, *data)
        return result(
            seconds, self.mean_flops(AutoConfig.from_pretrained(self.inputs.roberta), self.batch_of)
        )

    def stock(self, micro_batch, length, fused):
        network = load_model(self.source, "language")

        def backward(batch):
            packed, size = batch.sequences, batch.global_size
            for rows in np.arange(size).reshape(-1, micro_batch):
                logits = self.padded(network, packed, rows, length).logits
                scores = self.at_readout(logits, packed, rows)[:, 0, self.words]
                loss = nn.functional.cross_entropy(scores, self.tensor(batch.labels[rows]))
                (loss * micro_batch / size).backward()

        return self.time_stock(
            network, self.settings.finetune, self.batch_of, backward, fused, bool(length)
        )


def _run(work, method, options, inputs):
    return getattr(work(inputs), method)(**options)


def contender(work, method, **options):
    return partial(_run, work, method, options)


EPISODES = (
    "Episodic fine-tuning step, 80 sentences",
    {
        "kshot": contender(Episodes, "kshot"),
        "stock, in four length buckets": contender(Episodes, "stock", buckets=4),
        "the authors' recipe: padded to 128": contender(Episodes, "stock", length=128, fused=False),
    },
)
PRETRAINING = (
    "Pre-training step, 64 pairs, reading shards",
    {
        "kshot": contender(Pretraining, "kshot"),
        "padded to 64, MLM head on every position": contender(Pretraining, "stock"),
    },
)
PROMPTS = (
    "Prompt fine-tuning step, SST-2, batch 8",
    {
        "kshot": contender(Prompts, "kshot"),
        "stock, padded to the longest": contender(
            Prompts, "stock", micro_batch=8, length=None, fused=True
        ),
        "the authors' recipe: 128, micro-batches of 2": contender(
            Prompts, "stock", micro_batch=2, length=128, fused=False
        ),
    },
)
LOADER = (
    "Loading 15,000 pre-training examples, one core",
    {"kshot": contender(Pretraining, "loader")},
)
