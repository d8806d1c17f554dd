"""Work without gradients. Baselines that would take hours are timed on a sample, and scaled."""

import json

import numpy as np
import torch
import transformers

from benchmarks.speed.timing import clock, layer_flops, result, seconds_of
from benchmarks.speed.training import contender
from kshot.configs.texts import NO_DEMONSTRATIONS, Prompt
from kshot.data_pipeline.batches import Packed
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import load_tokenizer, resolve_model
from kshot.texts.prediction import predict_file
from kshot.trainer.cards import PromptCard
from kshot.trainer.hardware import autocast, current_device
from kshot.trainer.linear import constant_weights
from kshot.trainer.progress import ignore_progress
from kshot.trainer.prompts.model import PromptModel
from kshot.trainer.prompts.template_search import Vocabulary, beam_search
from kshot.trainer.relations.losses import prototype_logits
from kshot.trainer.relations.model import RelationModel
from tests.tiny import save_texts


class Scoring:
    task, episodes = Task(10, 5, 10), 10_000

    def __init__(self, inputs):
        self.inputs = inputs
        self.model = RelationModel.load(resolve_model(inputs.bert), inputs.descriptions)
        self.pool = self.model.pool(inputs.test)

    def kshot(self):
        options = {"episodes": self.episodes, "seed": 0, "precision": self.inputs.precision}
        started = clock()
        self.model.evaluate(self.inputs.test, [self.task], **options, on_progress=ignore_progress)
        seconds, rows = clock() - started, range(len(self.inputs.test))
        tokens = sum(len(self.pool.encode(row, p).ids) for row in rows for p in (True, False))
        return result(seconds, layer_flops(self.model.network.config, tokens, 4 * len(rows)))

    @torch.inference_mode()
    def stock(self):
        device, task = current_device(), self.task
        network = self.model.network.to(device, self.inputs.dtype).eval()

        def play(drawn):
            is_support = np.broadcast_to(np.arange(drawn.shape[1]) < task.shot, drawn.shape)
            packed = Packed.of(list(map(self.pool.encode, drawn.ravel(), is_support.ravel())))
            ids, mask = (torch.as_tensor(each, device=device) for each in packed.padded(0, 128))
            states = network(ids, attention_mask=mask).last_hidden_state
            vectors = states[np.arange(len(ids))[:, None], packed.readout].view(1, *drawn.shape, -1)
            prototype_logits(vectors[:, :, : task.shot], vectors[:, :, task.shot :]).argmax(-1)

        times = [
            seconds_of(play, each) for each in self.pool.draw(np.random.default_rng(0), task, 3)
        ]
        return result(self.episodes * min(times))


class Templates:
    """A search of width 100 over 32 examples. A baseline is timed on one beam of each length,
    times the beams that kshot's search had at that length."""

    def __init__(self, inputs):
        self.inputs, self.device, self.widths = inputs, current_device(), inputs.folder / "widths"
        if inputs.t5:
            self.model = transformers.T5ForConditionalGeneration.from_pretrained(inputs.t5)
            self.tokenizer = load_tokenizer(inputs.t5, masked=False)
        else:
            sizes = {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
            config = transformers.T5Config(decoder_start_token_id=0, **sizes)
            self.model = transformers.T5ForConditionalGeneration(config)
            self.tokenizer = load_tokenizer(resolve_model(inputs.bert))
            self.tokenizer.add_tokens([f"<extra_id_{number}>" for number in range(3)])
            self.tokenizer.eos_token = "[SEP]"
        self.model.to(self.device, inputs.dtype).eval()
        words = {"0": "terrible", "1": "great"}
        self.texts = [
            f"{t.parts[0]}<extra_id_0> {words[t.label]}<extra_id_1>" for t in inputs.few_texts
        ]

    def kshot(self):
        started, widths = clock(), []
        counting = self.model.decoder.final_layer_norm.register_forward_pre_hook
        counting(lambda _, arguments: widths.append(arguments[0].shape[1]))
        with constant_weights(), autocast(self.device, self.inputs.dtype):
            beam_search(
                self.model, self.tokenizer(self.texts).input_ids, Vocabulary(self.tokenizer), 100
            )
        self.widths.write_text(json.dumps(widths))
        return result(clock() - started)

    @torch.inference_mode()
    def stock(self, keeps_encoding):
        batch = self.tokenizer(self.texts, padding=True, return_tensors="pt").to(self.device)
        encoded = self.model.encoder(batch.input_ids, batch.attention_mask)
        encoding = seconds_of(self.model.encoder, batch.input_ids, batch.attention_mask)

        def decode(length):
            prefix = batch.input_ids.new_ones(len(self.texts), length)
            options = {"attention_mask": batch.attention_mask, "use_cache": False}
            logits = self.model(encoder_outputs=encoded, decoder_input_ids=prefix, **options).logits
            logits[:, -1].float().log_softmax(-1).mean(0)

        widths = json.loads(self.widths.read_text())
        steps = [
            width * min(seconds_of(decode, n) for _ in range(2))
            for n, width in enumerate(widths, 1)
        ]
        return result(encoding * (1 if keeps_encoding else sum(widths)) + sum(steps))


class Predict:
    """An ordinary classifier, which both can run. Each loads it, and reads the file's texts."""

    def __init__(self, inputs):
        self.inputs, self.folder = inputs, inputs.folder / "classifier"
        prompt = Prompt(template=None, words={"0": "no", "1": "yes"}, max_length=128)
        card = PromptCard(parts=1, prompt=prompt, demonstrations=NO_DEMONSTRATIONS)
        model = PromptModel.start(resolve_model(inputs.roberta), card, [], inputs.precision, 0)
        model.save(Location.of(self.folder))
        self.texts = [text.parts[0] for text in inputs.many_texts]
        tokens = sum(map(len, model.tokenizer(self.texts).input_ids))
        self.flops = layer_flops(model.network.config, tokens, len(self.texts))

    def kshot(self):
        file = save_texts(self.inputs.folder / "texts.csv", self.inputs.many_texts)
        rows = predict_file(self.folder, file, {}, self.inputs.precision)
        return result(seconds_of(list, rows), self.flops)

    def stock(self):
        started = clock()
        options = {"dtype": self.inputs.dtype, "device": current_device()}
        classify = transformers.pipeline("text-classification", str(self.folder), **options)
        classify(self.texts, batch_size=32, truncation=True, max_length=128, top_k=None)
        return result(clock() - started)


SCORING = (
    "10,000 episodes of 10-way 5-shot, 10 queries each",
    {
        "kshot": contender(Scoring, "kshot"),
        "every episode encoded, padded to 128": contender(Scoring, "stock"),
    },
)
TEMPLATES = (
    "T5-base template search, 100 beams",
    {
        "kshot": contender(Templates, "kshot"),
        "each beam decoded from its start at each step": contender(
            Templates, "stock", keeps_encoding=True
        ),
        "and its examples encoded again": contender(Templates, "stock", keeps_encoding=False),
    },
)
PREDICT = (
    "Classifying 10,000 texts",
    {
        "kshot": contender(Predict, "kshot"),
        "transformers' pipeline, batches of 32": contender(Predict, "stock"),
    },
)
