"""Where a document's mentions come from: its own spans, a list of entities, or a tagger."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from kshot.configs.schema import Precision
from kshot.data_pipeline.entity_types import plain_type
from kshot.data_pipeline.extraction.candidates import Candidate, candidates, sentence_spans
from kshot.data_pipeline.extraction.entities import EntityList, linked
from kshot.data_pipeline.readers.entities import read_entities
from kshot.data_pipeline.readers.files import files_at
from kshot.data_pipeline.records import Document, Entity, Mention, Span
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import resolve_model
from kshot.trainer.extraction.tagger import Tagger

DEFAULT_TAGGER = "dslim/bert-base-NER"

Entities = str | Path | Iterable[str] | Mapping[str, str]
"""A file, or names, or each name with its type."""


def _entity_list(entities: Entities, language: str) -> EntityList:
    if isinstance(entities, str | Path):
        files = files_at(Location.of(entities))
        return EntityList(entity for file in files for entity in read_entities(file, language))
    types = entities if isinstance(entities, Mapping) else dict.fromkeys(entities, "")
    return EntityList(Entity(name, [name], type=kind) for name, kind in types.items())


class MentionFinder:
    def __init__(
        self, entities: Entities | None, ner: str | Path | None, language: str, precision: Precision
    ) -> None:
        self.listed = None if entities is None else _entity_list(entities, language)
        self._ner = ner or (None if self.listed else DEFAULT_TAGGER)
        self._language, self._precision = language, precision

    def candidates(
        self, documents: Sequence[Document], counts: Counter[str]
    ) -> Iterator[list[Candidate]]:
        texts = [document.text for document in documents]
        sentences = [sentence_spans(text, self._language) for text in texts]
        listed = self.listed.find(texts) if self.listed else [[] for _ in texts]
        tagged = self._tagged(documents, sentences)
        for document, spans, names, tags in zip(documents, sentences, listed, tagged, strict=True):
            if document.mentions is None:
                mentions = linked(names, tags) + _clear_of(names, tags)
            else:
                mentions = linked(document.mentions, names)
            counts["mentions"] += len(mentions)
            counts.update(f"type/{plain_type(each.type)}" for each in mentions if each.type)
            yield from candidates(document, spans, mentions, counts)

    def _tagged(
        self, documents: Sequence[Document], sentences: Sequence[Sequence[Span]]
    ) -> list[list[Mention]]:
        places = [
            (number, start, end)
            for number, spans in enumerate(sentences)
            if self._ner and documents[number].mentions is None
            for start, end in spans
        ]
        found: list[list[Mention]] = [[] for _ in documents]
        if places:
            tagger = _tagger(str(self._ner), self._precision)
            tagged = tagger([documents[number].text[start:end] for number, start, end in places])
            for (number, start, _), mentions in zip(places, tagged, strict=True):
                found[number] += [Mention(start + m.start, start + m.end, m.type) for m in mentions]
        return found


@lru_cache(maxsize=1)
def _tagger(model: str, precision: Precision) -> Tagger:
    return Tagger(resolve_model(model), precision)


def _clear_of(names: list[Mention], tags: list[Mention]) -> list[Mention]:
    """The tagger's mentions that touch none of the list's, which are in order."""

    def is_clear(tag: Mention) -> bool:
        following = bisect_left(names, (tag.end,))
        return not following or names[following - 1].end <= tag.start

    return list(filter(is_clear, tags))
