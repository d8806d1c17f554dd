"""Distant supervision: a sentence that names two related entities is an example of the relation."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import sentencex

from kshot.data_pipeline.corpus.arrays import distinct, expand, look_up, opens_run, scramble
from kshot.data_pipeline.corpus.graph import EXCLUDED, SEVERAL, Graph, pair_key
from kshot.data_pipeline.corpus.mentions import find_mentions
from kshot.data_pipeline.corpus.names import Mentions
from kshot.data_pipeline.corpus.tables import SPAN_COLUMNS, table_of, with_counts
from kshot.data_pipeline.records import Document

# Past this a "sentence" is a list or a table, and its pairs grow with the square of its names.
MAX_CANDIDATES_PER_SENTENCE = 512
_PAIRS_AT_ONCE = 2_000_000
_NOT_A_LETTER = re.compile(r"[\W_]+")


def sentence_keys(sentences: Sequence[str]) -> np.ndarray:
    """Hashes of the letters and digits alone, so that a tokenized copy matches its original."""
    folded = (unicodedata.normalize("NFKD", sentence).casefold() for sentence in sentences)
    letters = (_NOT_A_LETTER.sub("", sentence).encode() for sentence in folded)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in letters)
    return np.frombuffer(digests, "<u8")


def held_out_keys(texts: Sequence[str], language: str) -> np.ndarray:
    """An evaluation example may hold several sentences, and the corpus has them one by one."""
    sentences = (s for text in texts for s in sentencex.segment(language, text))
    return distinct(sentence_keys([*texts, *sentences]))


@dataclass(frozen=True)
class Aligner:
    graph: Graph
    held_out: np.ndarray
    """From `held_out_keys`."""
    language: str
    seed: int

    def __call__(self, documents: Sequence[Document]) -> pa.Table:
        counts = Counter(documents=len(documents))
        sentences, mentions = find_mentions(documents, self.graph.names, self.language, counts)
        links = _settle(self._links(mentions, counts), counts)
        head, tail, pair, relation = _closest_mentions(links, mentions, counts)
        spans = [
            ends[mention] for mention in (head, tail) for ends in (mentions.start, mentions.end)
        ]
        texts = [sentences[index] for index in mentions.text[head]]
        return example_table(texts, spans, relation, pair, self.held_out, self.seed, counts)

    def _links(self, mentions: Mentions, counts: Counter[str]) -> np.ndarray:
        """Head mention, tail mention, entity pair and relation, for every reading of the names."""
        mention, entity = self.graph.candidates(mentions.name)
        sentence, name = mentions.text[mention], mentions.name[mention]
        sizes = np.bincount(sentence)
        counts["sentences_too_crowded"] = int((sizes > MAX_CANDIDATES_PER_SENTENCE).sum())
        partners = np.where(sizes > MAX_CANDIDATES_PER_SENTENCE, 0, sizes)[sentence]
        first_partner = (np.cumsum(sizes) - sizes)[sentence]

        links = []
        for part in np.array_split(np.arange(len(mention)), partners.sum() // _PAIRS_AT_ONCE + 1):
            owners, tails = expand(first_partner[part], partners[part])
            heads = part[owners]
            # One name twice gives no way to tell which is the head.
            differ = (name[heads] != name[tails]) & (entity[heads] != entity[tails])
            heads, tails = heads[differ], tails[differ]
            pairs = pair_key(entity[heads], entity[tails])
            found, relations = self.graph.relate(pairs)
            links.append([mention[heads[found]], mention[tails[found]], pairs[found], relations])
        return np.concatenate(links, axis=1)


def example_table(
    texts: list[str],
    spans: Sequence[np.ndarray],
    relations: np.ndarray,
    pairs: np.ndarray,
    held_out: np.ndarray,
    seed: int,
    counts: Counter[str],
) -> pa.Table:
    """The examples whose sentences are not held out, and `counts` brought up to date."""
    keys = sentence_keys(texts)
    examples = table_of(
        text=texts,
        **dict(zip(SPAN_COLUMNS, spans, strict=True)),
        relation=relations,
        pair=_non_negative(scramble(pairs)),
        key=_non_negative(scramble(scramble(keys + np.uint64(seed)) ^ scramble(pairs))),
    ).filter(~look_up(held_out, keys)[0])
    counts["drops/evaluation_sentence"] = len(texts) - len(examples)
    counts["aligned"] = len(examples)
    return with_counts(examples, counts)


def _settle(links: np.ndarray, counts: Counter[str]) -> np.ndarray:
    """Keeps two mentions only if all readings agree, so that no fact is its own negative."""
    links = links[:, np.lexsort(links[::-1])]
    head, tail, _, relation = links
    firsts = np.flatnonzero(opens_run(head, tail))
    lowest, highest = np.minimum.reduceat(relation, firsts), np.maximum.reduceat(relation, firsts)
    counts["pairs"] = len(firsts)
    drops = {
        "excluded_relation": lowest == EXCLUDED,
        "several_relations": lowest == SEVERAL,
        "ambiguous_names": (lowest >= 0) & (lowest != highest),
    }
    counts.update({f"drops/{reason}": int(dropped.sum()) for reason, dropped in drops.items()})
    return links[:, firsts[~np.any(list(drops.values()), axis=0)]]


def _closest_mentions(links: np.ndarray, mentions: Mentions, counts: Counter[str]) -> np.ndarray:
    """Where a sentence names an entity twice, the mention nearest to its partner."""
    head, tail, pair, _ = links
    starts, ends = mentions.start, mentions.end
    gap = np.maximum(starts[tail] - ends[head], starts[head] - ends[tail])
    order = np.lexsort((gap, pair, mentions.text[head]))
    closest = order[opens_run(mentions.text[head][order], pair[order])]
    counts["drops/repeated_mention"] = len(head) - len(closest)
    return links[:, closest]


def _non_negative(hashes: np.ndarray) -> np.ndarray:
    return np.asarray(hashes >> 1, np.int64)
