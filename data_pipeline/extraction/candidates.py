"""A document's sentences, and the pairs of mentions in each."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sentencex

from kshot.data_pipeline.records import Document, Example, Mention, Span

MAX_PAIRS_PER_SENTENCE = 1000
"""Both directions count, so this is every pair of 32 entities."""
_LONGEST_SENTENCE = re.compile(r"\S(.{0,9998}\S(?!\S)|\S{0,9999})", re.DOTALL)
_NEAREST_MENTIONS = 64


class Candidate(NamedTuple):
    document: Document
    sentence: Span
    head: Mention
    tail: Mention

    def example(self, text: str) -> Example:
        """`text` is the sentence's, cut once for all of its pairs."""
        start = self.sentence[0]
        head, tail = ((m.start - start, m.end - start) for m in (self.head, self.tail))
        return Example(text, head, tail)


def sentence_spans(text: str, language: str) -> list[Span]:
    """Without the spaces around them. One of over 10,000 characters is cut between words."""
    spans, end = [], 0
    for sentence in filter(None, map(str.strip, sentencex.segment(language, text))):
        start = text.index(sentence, end)
        end = start + len(sentence)
        spans += [piece.span() for piece in _LONGEST_SENTENCE.finditer(text, start, end)]
    return spans


def candidates(
    document: Document, sentences: Sequence[Span], mentions: Sequence[Mention], counts: Counter[str]
) -> Iterator[list[Candidate]]:
    """For each sentence, its pairs in reading order, each followed by its reverse."""
    for sentence, inside in _with_mentions(sentences, sorted(mentions)):
        pairs, is_cut = _closest_pairs(document.text, inside)
        counts["crowded"] += is_cut
        if pairs:
            yield [Candidate(document, sentence, *p) for a, b in pairs for p in ((a, b), (b, a))]


def _with_mentions(
    sentences: Sequence[Span], mentions: list[Mention]
) -> Iterator[tuple[Span, list[Mention]]]:
    """A sentence does not end inside a mention, such as `St. Louis`."""
    first, start = 0, None
    for index, (own_start, end) in enumerate(sentences):
        start = own_start if start is None else start
        inside = mentions[first : bisect_left(mentions, (end,))]
        reach = max([end, *(mention.end for mention in inside)])
        if index + 1 == len(sentences) or reach <= sentences[index + 1][0]:
            yield (min([start, *(m.start for m in inside[:1])]), reach), inside
            first, start = first + len(inside), None


def _closest_pairs(
    text: str, mentions: list[Mention]
) -> tuple[list[tuple[Mention, Mention]], bool]:
    """Two entities pair once, where they stand closest. Also says if the cap left any out."""
    entities = [mention.id or text[mention.start : mention.end] for mention in mentions]
    by_distance = sorted(
        (mentions[later].start - mention.end, earlier, later)
        for earlier, mention in enumerate(mentions)
        for later in range(earlier + 1, min(earlier + 1 + _NEAREST_MENTIONS, len(mentions)))
        if mentions[later].start >= mention.end and entities[earlier] != entities[later]
    )
    closest: dict[frozenset[str], tuple[Mention, Mention]] = {}
    for _, earlier, later in by_distance:
        key = frozenset((entities[earlier], entities[later]))
        closest.setdefault(key, (mentions[earlier], mentions[later]))
    kept = sorted(list(closest.values())[: MAX_PAIRS_PER_SENTENCE // 2])
    return kept, len(kept) < len(closest)
