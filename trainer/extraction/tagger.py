"""Mentions from a token-classification model."""

from collections.abc import Sequence
from typing import Any

from transformers import AutoModelForTokenClassification, pipeline

from kshot.configs.errors import InputError
from kshot.configs.schema import Precision
from kshot.data_pipeline.records import Mention
from kshot.data_pipeline.tokenization import Source, load_tokenizer
from kshot.trainer.hardware import autocast, compute_dtype, current_device
from kshot.trainer.linear import constant_weights, use_fast_linears
from kshot.trainer.pretrained import load_weights

_SENTENCES_AT_ONCE = {"cpu": 16, "cuda": 256}


class Tagger:
    def __init__(self, source: Source, precision: Precision) -> None:
        network, missing = load_weights(AutoModelForTokenClassification, source)
        if missing:
            raise InputError(f"{source} is not a token-classification model")
        use_fast_linears(network.requires_grad_(False).base_model)
        tokenizer = load_tokenizer(source, masked=False)
        tokenizer.split_special_tokens = True  # so that users' text stays text
        longest = min(tokenizer.model_max_length, network.config.max_position_embeddings - 2)
        tokenizer.model_max_length = longest
        # Without such marks, the pipeline would take a comma for part of the word before it.
        marks_subwords = getattr(
            tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None
        )
        self._device = current_device()
        self._dtype = compute_dtype(precision, self._device)
        self._pipeline: Any = pipeline(
            "token-classification",
            network,
            tokenizer=tokenizer,
            device=self._device,
            aggregation_strategy="first" if marks_subwords else "simple",
            stride=longest // 8,
            batch_size=_SENTENCES_AT_ONCE[self._device.type],
        )

    def __call__(self, sentences: Sequence[str]) -> list[list[Mention]]:
        by_length = sorted(dict.fromkeys(sentences), key=len)
        with constant_weights(), autocast(self._device, self._dtype):
            tagged = dict(
                zip(by_length, self._pipeline(by_length) if by_length else [], strict=True)
            )
        return [_mentions(sentence, tagged[sentence]) for sentence in sentences]


def _mentions(sentence: str, groups: list[dict[str, Any]]) -> list[Mention]:
    """A tagger often takes a sign that it has never seen, such as an emoji, for a name."""
    mentions = []
    for group in groups:
        words = sentence[group["start"] : group["end"]].lstrip()
        if any(map(str.isalnum, words)):
            mentions.append(Mention(group["end"] - len(words), group["end"], group["entity_group"]))
    return mentions
