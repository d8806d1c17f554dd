"""A part of a graph's files as arrays of hashes, so that no process holds all of its strings."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from kshot.data_pipeline.corpus.arrays import text_hashes
from kshot.data_pipeline.corpus.names import name_hashes
from kshot.data_pipeline.records import Description, Entity, GraphRecord, Redirect, Triple


class Piece(NamedTuple):
    names: np.ndarray
    """[2, n]: a name or a page's title, and the entity that it stands for."""
    redirects: np.ndarray
    """[4, n]: a page as a title and as a name, and its target as the same two."""
    prefixes: np.ndarray
    triples: np.ndarray
    """[2, n]: head and tail."""
    labels: np.ndarray
    """Each triple's place in `relations`."""
    relations: list[str]
    descriptions: dict[str, str]
    counts: Counter[str]

    @classmethod
    def of(cls, records: Iterable[GraphRecord], counts: Counter[str] | None = None) -> Self:
        everything = list(records)
        entities = [each for each in everything if type(each) is Entity]
        triples = [each for each in everything if type(each) is Triple]
        redirects = [each for each in everything if type(each) is Redirect]

        spelled, prefixes = name_hashes(_normal([name for e in entities for name in e.names]))
        with_page = [entity for entity in entities if entity.page]
        titles = text_hashes(_normal([str(entity.page) for entity in with_page]))
        owners = [entity.id for entity in entities for _ in entity.names] + [
            e.id for e in with_page
        ]
        pages, targets = [r.page for r in redirects], [r.target for r in redirects]
        aliases, more_prefixes = name_hashes(pages)
        numbers: dict[str, int] = {}
        labels = [numbers.setdefault(triple.relation, len(numbers)) for triple in triples]
        return cls(
            np.stack([np.concatenate([spelled, titles]), text_hashes(owners)]),
            np.stack([text_hashes(pages), aliases, text_hashes(targets), name_hashes(targets)[0]]),
            np.concatenate([prefixes, more_prefixes]),
            np.stack(
                [text_hashes([t.head for t in triples]), text_hashes([t.tail for t in triples])]
            ),
            np.array(labels, np.int32),
            list(numbers),
            {each.relation: each.text for each in everything if type(each) is Description},
            counts or Counter(),
        )


def _normal(texts: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFC", text) for text in texts]
