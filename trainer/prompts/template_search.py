"""Proposing templates: what T5 would write around the label word, for all examples at once."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForSeq2SeqLM, TokenizersBackend

from kshot.configs.errors import InputError
from kshot.configs.schema import Precision
from kshot.configs.texts import Prompt
from kshot.data_pipeline.prompts.inputs import classes_of
from kshot.data_pipeline.prompts.templates import Slot, escaped
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.tokenization import Source, TextOnly, load_tokenizer
from kshot.trainer.hardware import activation_budget, autocast, compute_dtype, current_device
from kshot.trainer.linear import constant_weights
from kshot.trainer.pretrained import load_weights
from kshot.trainer.progress import OnProgress, Progress
from kshot.trainer.prompts.t5_beams import SharedBeams

_MAX_TOKENS = 18
_MAX_TEXT_TOKENS = 256
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 8, 128


class _Form(NamedTuple):
    """T5 reads `before <X> word <Y> after`, and what it writes goes into `template`."""

    before: Slot | None
    after: Slot | None
    template: str


_FORMS = {
    1: [
        _Form(Slot(0, ("upper",)), None, "{{text}}{} {{mask}}{}"),
        _Form(None, Slot(0, ("upper",), True), "{} {{mask}}{} {{text}}"),
    ],
    2: [
        _Form(
            Slot(0, ("chop",)),
            Slot(1, ("lower",), True),
            "{{text:chop}}{} {{mask}}{} {{text2:lower}}",
        )
    ],
}


class Hypothesis(NamedTuple):
    score: float
    spans: tuple[tuple[int, ...], ...]
    """The last span is still open, so a hypothesis with three is finished."""


class Vocabulary:
    """The T5 tokens that the search treats specially."""

    def __init__(self, tokenizer: TokenizersBackend) -> None:
        ids = tokenizer.get_vocab()
        self.sentinels = [ids[f"<extra_id_{number}>"] for number in range(3)]
        self.end: int = tokenizer.eos_token_id
        self.stop = ids.get(".")
        unwanted = re.compile(r"▁|▁?\.{4,}|<.+>")  # a bare space, runs of dots, special tokens
        self.writable = [index for piece, index in ids.items() if not unwanted.fullmatch(piece)]


@torch.no_grad()
def propose_templates(
    generator: Source,
    prompt: Prompt,
    examples: Sequence[Text],
    count: int,
    precision: Precision,
    on_progress: OnProgress,
) -> list[Prompt]:
    """`prompt` with up to `count` templates: half before a single text, and half after it."""
    device = current_device()
    model, _ = load_weights(AutoModelForSeq2SeqLM, generator)
    if model.config.model_type != "t5":
        raise InputError(f"search.generator must be a T5 model, and {generator} is not")
    tokenizer = load_tokenizer(generator, masked=False)
    vocabulary, tokenize = Vocabulary(tokenizer), TextOnly.of(tokenizer)
    dtype = compute_dtype(precision, device)
    dtype = torch.float32 if dtype == torch.float16 else dtype  # T5 overflows in fp16
    model.to(device, dtype).eval()
    classes = classes_of(examples, prompt)
    size = min(len(examples), _examples_that_fit(model, count, dtype))
    spread = np.argsort(classes, kind="stable")[np.linspace(0, len(examples) - 1, size, dtype=int)]
    words = list(map(tokenize, prompt.words.values()))

    def model_input(form: _Form, text: Text, word: list[int]) -> list[int]:
        before = tokenize(form.before.fill(text.parts) if form.before else ".")[-_MAX_TEXT_TOKENS:]
        after = tokenize(form.after.fill(text.parts))[:_MAX_TEXT_TOKENS] if form.after else []
        first, second, _ = vocabulary.sentinels
        return [*before, first, *word, second, *after, vocabulary.end]

    def written(span: tuple[int, ...]) -> str:
        return escaped("".join(tokenizer.convert_ids_to_tokens(list(span))).replace("▁", " "))

    forms, templates = _FORMS[len(examples[0].parts)], []
    for number, form in enumerate(forms):
        on_progress(Progress("write templates", number, len(forms)))
        inputs = [model_input(form, examples[row], words[classes[row]]) for row in spread]
        with constant_weights(), autocast(device, dtype):
            finished = beam_search(model, inputs, vocabulary, count)
        found = [form.template.format(*map(written, each.spans[:2])).strip() for each in finished]
        templates += list(dict.fromkeys(found))[: -(-count // len(forms))]
    return [prompt.model_copy(update={"template": template}) for template in templates[:count]]


def _examples_that_fit(model: Any, width: int, dtype: torch.dtype) -> int:
    """By the beams' cached keys and values. Half of the tokens, as most beams finish early."""
    config = model.config
    per_token = 2 * config.num_decoder_layers * config.num_heads * config.d_kv * dtype.itemsize
    fitting = activation_budget(model.device) // (per_token * width * _MAX_TOKENS // 2)
    return int(np.clip(fitting, _FEWEST_EXAMPLES, _MOST_EXAMPLES))


def beam_search(
    model: Any, inputs: list[list[int]], vocabulary: Vocabulary, width: int
) -> list[Hypothesis]:
    """Finished hypotheses, best first. They keep their places in the beam, and cost no more."""
    beams, start = SharedBeams(model, inputs), torch.zeros(1, dtype=torch.long, device=model.device)
    beams.advance(start, start + model.config.decoder_start_token_id)
    growing, parents, tokens = [Hypothesis(0.0, ((),))], [0], [vocabulary.sentinels[0]]
    finished: list[Hypothesis] = []
    for _ in range(_MAX_TOKENS - 1):
        scores = beams.advance(start.new_tensor(parents), start.new_tensor(tokens)).cpu()
        scores += _bans(growing, vocabulary, scores.shape[1])
        scores += torch.tensor([hypothesis.score for hypothesis in growing])[:, None]
        best = scores.flatten().topk(min(width, int(scores.isfinite().sum())))
        moves = [divmod(cell, scores.shape[1]) for cell in best.indices.tolist()]
        grown = [
            (Hypothesis(score, _grown(growing[parent].spans, token, vocabulary)), parent, token)
            for score, (parent, token) in zip(best.values.tolist(), moves, strict=True)
        ]
        kept = sorted([*((each, 0, 0) for each in finished), *grown], reverse=True)[:width]
        finished = [each for each, _, _ in kept if len(each.spans) == 3]
        if len(finished) == len(kept):
            break
        still_open = [move for move in kept if len(move[0].spans) < 3]
        growing, parents, tokens = map(list, zip(*still_open, strict=True))
    return finished


def _bans(hypotheses: list[Hypothesis], vocabulary: Vocabulary, size: int) -> Tensor:
    bans = torch.full((len(hypotheses), size), -torch.inf)
    bans[:, [*vocabulary.writable, vocabulary.end]] = 0
    for row, (_, spans) in enumerate(hypotheses):
        bans[row, vocabulary.sentinels[len(spans)]] = 0
        if spans[-1][-1:] == (vocabulary.stop,):
            bans[row, spans[-1][-1]] = -torch.inf
    return bans


def _grown(
    spans: tuple[tuple[int, ...], ...], token: int, vocabulary: Vocabulary
) -> tuple[tuple[int, ...], ...]:
    if token == vocabulary.end:
        return (*spans, (), ())[:3]
    if token in vocabulary.sentinels:
        return (*spans, ())
    return (*spans[:-1], (*spans[-1], token))
