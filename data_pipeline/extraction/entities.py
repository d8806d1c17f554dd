"""A user's list of entities, as a source of mentions."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from kshot.configs.errors import InputError
from kshot.data_pipeline.corpus.names import NameIndex, name_hashes
from kshot.data_pipeline.records import Entity, Mention


class EntityList:
    def __init__(self, entities: Iterable[Entity]) -> None:
        names: list[str] = []
        owners: list[tuple[str, str]] = []
        for entity in entities:
            # Documents keep their accents as they are spelled, or their offsets would move.
            forms = {unicodedata.normalize(f, n) for n in entity.names for f in ("NFC", "NFD")}
            names += forms
            owners += [(entity.id, entity.type)] * len(forms)
        if not names:
            raise InputError("the list of entities is empty")
        self._index, numbers = NameIndex.build(*name_hashes(names))
        order = np.argsort(numbers, kind="stable")
        self._owners = [owners[row] for row in order.tolist()]
        self._offsets = np.searchsorted(numbers[order], np.arange(numbers.max() + 2))

    def find(self, texts: Sequence[str]) -> list[list[Mention]]:
        """A name that several entities share gives no id, and a type only if they agree."""
        mentions: list[list[Mention]] = [[] for _ in texts]
        for text, start, end, name in np.array(self._index.find(texts)).T.tolist():
            ids, types = map(set, zip(*self._named(name), strict=True))
            mentions[text].append(Mention(start, end, _only(types), _only(ids)))
        return mentions

    def ids_of(self, name: str) -> set[str]:
        found = self._index.find([name])
        is_whole = found.end - found.start == len(name)
        return {id for number in found.name[is_whole] for id, _ in self._named(number)}

    def _named(self, name: int) -> list[tuple[str, str]]:
        return self._owners[self._offsets[name] : self._offsets[name + 1]]


def linked(mentions: Sequence[Mention], listed: Sequence[Mention]) -> list[Mention]:
    """`mentions`, with what the list knows of those that it has too."""
    by_span = {mention[:2]: mention for mention in listed}
    known = (by_span.get(mention[:2], mention) for mention in mentions)
    return [
        mention._replace(type=mention.type or other.type, id=mention.id or other.id)
        for mention, other in zip(mentions, known, strict=True)
    ]


def _only(values: set[str]) -> str:
    return values.pop() if len(values) == 1 else ""
