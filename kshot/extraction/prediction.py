"""`kshot predict` with a relation model: in this process, or on a cluster through Ray Data."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from kshot.cluster.session import cluster_address, connected
from kshot.configs.errors import InputError
from kshot.configs.schema import Precision
from kshot.console import note, showing_progress
from kshot.data_pipeline.extraction.merging import are_in_graph, merge_facts
from kshot.data_pipeline.readers.files import files_at
from kshot.data_pipeline.readers.graph import graph_parts
from kshot.data_pipeline.readers.parts import BROKEN, RECORDS, Broken, settle_broken, sift, strictly
from kshot.data_pipeline.readers.relations import read_examples
from kshot.data_pipeline.records import Document, Fact, Relation, Triple
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, resolve_model
from kshot.extraction.documents import in_batches, stored_documents
from kshot.extraction.extractor import RelationExtractor, wanted_relations
from kshot.extraction.mentions import MentionFinder
from kshot.extraction.notes import note_losses
from kshot.trainer.cards import relation_card
from kshot.trainer.extraction.relation_set import NO_RELATIONS
from kshot.trainer.progress import Progress

_MAX_BROKEN = 0.01
_JUDGED_WITHIN = 1000


@dataclass
class Extraction:
    """Paths are absolute, and the model is loaded at the first batch, so it can go to a worker."""

    model: str
    support: str | None
    negatives: str | None
    threshold: float | None
    entities: str | None
    ner: str | None
    language: str
    precision: Precision

    def __call__(self, batch: Sequence[Document | Broken]) -> tuple[list[Fact], Counter[str]]:
        documents, counts = sift(batch)
        extractor = self.extractor
        return extractor.facts_in(documents, self.finder, extractor.threshold, counts), counts

    def inputs(self) -> dict[str, Source]:
        paths = {key: getattr(self, key) for key in ("model", "support", "negatives", "entities")}
        inputs: dict[str, Source] = {key: Location.of(path) for key, path in paths.items() if path}
        return inputs | ({"ner": resolve_model(self.ner)} if self.ner else {})

    @cached_property
    def relations(self) -> list[Relation]:
        wanted = wanted_relations(Location.of(self.model), self.support)
        if not (relations := wanted if isinstance(wanted, list) else wanted.relations):
            raise InputError(NO_RELATIONS)
        return relations

    @cached_property
    def extractor(self) -> RelationExtractor:
        extractor = RelationExtractor.load(self.model, self.support, precision=self.precision)
        if self.negatives:
            pairs = read_examples(Location.of(self.negatives))
            extractor.fit_threshold(pair for pair in pairs if not pair.relation)
        extractor.threshold = extractor.threshold if self.threshold is None else self.threshold
        return extractor

    @cached_property
    def finder(self) -> MentionFinder:
        return MentionFinder(self.entities, self.ner, self.language, self.precision)


def predict_facts(
    extraction: Extraction, documents: Location, column: str | None, address: str | None
) -> Iterator[Fact]:
    batches, counts = partial(_batches, documents, column), Counter[str]()
    relations, is_early = extraction.relations, True
    with ExitStack() as stack:
        if cluster_address(address):
            stack.enter_context(connected(address, workers=1))

            from kshot.cluster.checks import check_inputs, check_libraries
            from kshot.cluster.inference import map_in_order

            check_libraries()
            check_inputs(extraction.inputs() | {"documents": documents})
            results = map_in_order(batches, replace(extraction))  # without what is loaded here
        else:
            results = map(extraction, batches())
        show = stack.enter_context(showing_progress())
        for facts, more in results:
            is_early = counts[RECORDS] < _JUDGED_WITHIN
            counts += more
            if is_early and counts[BROKEN] > _MAX_BROKEN * _JUDGED_WITHIN:
                settle_broken(counts, _MAX_BROKEN, key="")
            counts["facts"] += len(facts)
            show(Progress("read documents", counts[RECORDS], None))
            yield from facts
    # Later on, stopping would throw away more than it saves.
    if shown := settle_broken(counts, _MAX_BROKEN if is_early else 1, key=""):
        note("\n  ".join([f"skipped {counts[BROKEN]:,} broken documents, such as", *shown]))
    note_losses(counts, relations)
    note(
        f"{counts[RECORDS]:,} documents, {counts['mentions']:,} mentions, {counts['facts']:,} facts"
    )


def merged_rows(
    facts: Iterator[Fact], extraction: Extraction, triples: str | None
) -> Iterator[dict[str, Any]]:
    symmetric = {each.label for each in extraction.relations if each.symmetric}
    if not triples:
        yield from (m.best._asdict() | {"count": m.mentions} for m in merge_facts(facts, symmetric))
        return
    graph = partial(_triples, triples, extraction.language)
    deque(graph(), maxlen=0)  # a mistake in it shows now, and not hours later
    listed, merged = extraction.finder.listed, merge_facts(facts, symmetric)
    descriptions = relation_card(Location.of(extraction.model)).descriptions
    names = {label: wording.name for label, wording in descriptions.items()}
    known = are_in_graph([each.best for each in merged], graph(), symmetric, names, listed)
    if merged and not any(known):
        note(f"{triples} has none of these triples; does it spell entities and relations alike?")
    for (best, mentions), is_known in zip(merged, known, strict=True):
        yield best._asdict() | {"count": mentions, "new": not is_known}


def _triples(path: str, language: str) -> Iterator[Triple]:
    files = files_at(Location.of(path))
    parts = (part for file in files for part in graph_parts(file, "triples", language))
    return (record for record in strictly(parts) if isinstance(record, Triple))


def _batches(documents: Location, column: str | None) -> Iterator[list[Document | Broken]]:
    return in_batches(stored_documents(documents, column))
