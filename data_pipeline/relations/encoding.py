"""The one way in which a sentence, two mentions and a prompt become ids, in every stage.

    [CLS] description : ... [E1] head [/E1] ... [E2] tail [/E2] ... [SEP]

The `relations` recipe gives the tail `[E1]` and `[/E1]` too.

`tokenize` is the slow half and runs once per example; `encode` runs at each use.
"""

from __future__ import annotations

import hashlib
import json
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from kshot.data_pipeline.batches import Encoded
from kshot.data_pipeline.records import Example, Span, Wording
from kshot.data_pipeline.tokenization import TextOnly

if TYPE_CHECKING:
    from transformers import TokenizersBackend

MARKERS = {
    "head_start": "[E1]",
    "head_end": "[/E1]",
    "tail_start": "[E2]",
    "tail_end": "[/E2]",
    "blank": "[BLANK]",
}
ALIKE_MARKERS = MARKERS | {"tail_start": MARKERS["head_start"], "tail_end": MARKERS["head_end"]}
"""With these a pair and its reverse have the same ids, and differ in their readout's order."""
_FRAME_TOKENS = 6  # [CLS], [SEP] and the four markers


class Tokenized(NamedTuple):
    """A sentence's ids, with its mentions as token spans."""

    ids: list[int]
    head: Span
    tail: Span


class RelationEncoding:
    """Holds only plain data, so that workers can unpack it without importing transformers."""

    def __init__(
        self, tokenizer: TokenizersBackend, max_length: int, markers: Mapping[str, str] = MARKERS
    ) -> None:
        """Adds all markers to `tokenizer` unless it has them."""
        known_before = len(tokenizer)
        tokenizer.add_tokens(list(MARKERS.values()), special_tokens=True)
        backend = tokenizer.backend_tokenizer
        self.name: str = tokenizer.name_or_path
        self.max_length = max_length
        self.vocabulary_size = len(tokenizer)
        self.mask_id: int = tokenizer.mask_token_id
        self.special_ids = [
            index for index, token in backend.get_added_tokens_decoder().items() if token.special
        ]
        self._cls: int = tokenizer.cls_token_id
        self._sep: int = tokenizer.sep_token_id
        added = tokenizer.get_added_vocab()
        *self._markers, self._blank = (added[markers[role]] for role in MARKERS)
        self._tokenizer = TextOnly.of(tokenizer)
        starts = zip(
            map(added.__getitem__, MARKERS.values()), self._stand_ins(backend), strict=True
        )
        self.new_tokens = {marker: like for marker, like in starts if marker >= known_before}
        """The markers that the model lacks, each with the token to copy its embedding from."""

    def _stand_ins(self, backend: Tokenizer) -> list[int]:
        """BERT's spare tokens, as in the paper, or else brackets: both learn faster than noise."""
        spare = [backend.token_to_id(f"[unused{number}]") for number in range(len(MARKERS))]
        known = [*(self._tokenizer(f" {bracket}")[-1] for bracket in "[]()"), self.mask_id]
        return [
            other if token is None else token for token, other in zip(spare, known, strict=True)
        ]

    @cached_property
    def checksum(self) -> str:
        """Equal for tokenizers that give the same ids."""
        rules = json.loads(self._tokenizer.serialized)
        decisive = [rules[part] for part in ("normalizer", "pre_tokenizer", "model")]
        return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()

    def tokenize(self, examples: Sequence[Example]) -> list[Tokenized]:
        """A mention takes every token that it touches."""
        texts = list(dict.fromkeys(example.text for example in examples))
        found = zip(texts, self._tokenizer.with_offsets(texts), strict=True)
        by_text, tokenized, text = dict(found), [], None
        for example in examples:
            if example.text != text:  # a sentence's pairs come together, and share its ids
                text = example.text
                ids, offsets = by_text[text].ids, by_text[text].offsets
            spans = _token_span(offsets, example.head), _token_span(offsets, example.tail)
            tokenized.append(Tokenized(ids, *spans))
        return tokenized

    @cached_property
    def ordinary_ids(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.vocabulary_size), self.special_ids)

    def prompt(self, words: str) -> list[int]:
        return self.prompt_from(self._tokenizer(words))

    def prompt_from(self, ids: list[int]) -> list[int]:
        """Within half of the length."""
        colon = self._tokenizer(" :")
        return [*ids[: self.max_length // 2 - len(colon)], *colon]

    def alone(self, prompt: Sequence[int]) -> Encoded:
        """A prompt with no example: its sentence is two blank mentions."""
        return self.encode(Tokenized([self._blank] * 2, (0, 1), (1, 2)), prompt)

    def bare(self, examples: Sequence[Example]) -> list[Encoded]:
        return list(map(self.encode, self.tokenize(examples)))

    def encode(
        self,
        sentence: Tokenized,
        prompt: Sequence[int] = (),
        blank_head: bool = False,
        blank_tail: bool = False,
    ) -> Encoded:
        """The readout is the places of the markers that open the head and the tail."""
        if blank_head:
            sentence = _blanked(sentence, sentence.head, self._blank)
        if blank_tail:
            sentence = _blanked(sentence, sentence.tail, self._blank)
        room = self.max_length - _FRAME_TOKENS - len(prompt)
        shortened = len(sentence.ids) > room
        words, head, tail = _nearest_to_mentions(sentence, room) if shortened else sentence

        head_start, head_end, tail_start, tail_end = self._markers
        # Where markers meet, one mention closes before the next opens.
        insertions = [
            (head[0], 1, head_start, head, "head"),
            (head[1], 0 if head[1] > head[0] else 2, head_end, head, ""),
            (tail[0], 1, tail_start, tail, "tail"),
            (tail[1], 0 if tail[1] > tail[0] else 2, tail_end, tail, ""),
        ]
        ids, copied, opening = [self._cls, *prompt], 0, {}
        for place, _, marker, _, role in sorted(insertions):
            ids += words[copied:place]
            opening[role] = len(ids)
            ids.append(marker)
            copied = place
        ids += words[copied:]
        ids.append(self._sep)
        return Encoded(ids, (opening["head"], opening["tail"]), shortened)


def wording_of(relation: str, descriptions: Mapping[str, Wording]) -> Wording:
    """A relation with no name is called by its label's own words."""
    name, description = descriptions.get(relation, Wording())
    return Wording(name or relation.replace("_", " "), description)


def _token_span(offsets: list[Span], characters: Span) -> Span:
    start = bisect_right(offsets, characters[0], key=lambda token: token[1])
    return start, max(start, bisect_left(offsets, characters[1], key=lambda token: token[0]))


def _blanked(sentence: Tokenized, mention: Span, blank: int) -> Tokenized:
    """One blank in place of the mention's tokens. A span that overlaps them takes in the blank."""
    start, end = mention
    removed = end - start - 1

    def moved(span: Span) -> Span:
        if span == mention:
            return start, start + 1
        first = span[0] - removed if span[0] >= end else min(span[0], start)
        last = span[1] if span[1] <= start else max(span[1] - removed, start + 1)
        return first, max(first, last)

    ids = [*sentence.ids[:start], blank, *sentence.ids[end:]]
    return Tokenized(ids, moved(sentence.head), moved(sentence.tail))


def _nearest_to_mentions(sentence: Tokenized, room: int) -> Tokenized:
    """Keeps `room` tokens: the mentions', from their starts, then those closest to either."""
    places = np.arange(len(sentence.ids))
    distances = [
        np.where(
            (start <= places) & (places < end),
            places - start - len(places),
            np.maximum(start - places, places - end + 1),
        )
        for start, end in (sentence.head, sentence.tail)
    ]
    kept = np.sort(np.argsort(np.minimum(*distances), kind="stable")[:room])
    edges = np.searchsorted(kept, [*sentence.head, *sentence.tail]).tolist()
    ids = [sentence.ids[place] for place in kept.tolist()]
    return Tokenized(ids, (edges[0], edges[1]), (edges[2], edges[3]))
