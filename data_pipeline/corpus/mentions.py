"""From documents to sentences, and the entities that each names or links to."""

import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

import numpy as np
import sentencex

from kshot.data_pipeline.corpus.names import Mentions, NameIndex
from kshot.data_pipeline.records import Document

MAX_SENTENCE_CHARACTERS = 1000
"""Past this a "sentence" is a list or a table."""


def find_mentions(
    documents: Sequence[Document], names: NameIndex, language: str, counts: Counter[str]
) -> tuple[list[str], Mentions]:
    sentences: list[str] = []
    places: list[tuple[int, int, int]] = []
    pages: list[str] = []
    for written, links, *_ in documents:
        text, end = written if links else unicodedata.normalize("NFC", written), 0
        for sentence in filter(None, map(str.strip, sentencex.segment(language, text))):
            if len(sentence) > MAX_SENTENCE_CHARACTERS:
                counts["sentences_too_long"] += 1
                continue
            if links and (start := text.find(sentence, end)) >= 0:
                end = start + len(sentence)
                inside = links[bisect_left(links, (start,)) : bisect_left(links, (end,))]
                for link in (link for link in inside if link.end <= end):
                    places.append((len(sentences), link.start - start, link.end - start))
                    pages.append(link.page)
            sentences.append(sentence)
    counts["sentences"] = len(sentences) + counts["sentences_too_long"]

    mentions = names.find(sentences)
    if pages:
        linked = np.vstack([np.array(places).T, names.linked(pages)])
        linked = linked[:, linked[-1] >= 0]
        counts.update(links=len(pages), links_to_entities=linked.shape[1])
        mentions = _overruled(mentions, Mentions(*linked))
    counts["mentions"] = len(mentions.text)
    return sentences, mentions


def _overruled(named: Mentions, linked: Mentions) -> Mentions:
    """A link says which entity is meant, so it replaces any name that it touches."""

    def ranges(mentions: Mentions) -> tuple[np.ndarray, np.ndarray]:
        offsets = mentions.text * (MAX_SENTENCE_CHARACTERS + 1)
        return offsets + mentions.start, offsets + mentions.end

    (starts, ends), (link_starts, link_ends) = ranges(named), ranges(linked)
    is_free = np.searchsorted(link_ends, starts, "right") == np.searchsorted(link_starts, ends)
    both = np.hstack([np.array(named)[:, is_free], np.array(linked)])
    return Mentions(*both[:, np.lexsort((both[1], both[0]))])
