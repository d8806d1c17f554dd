"""One triple for all the facts that say the same, and whether a graph has it already."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import NamedTuple

from kshot.data_pipeline.extraction.entities import EntityList
from kshot.data_pipeline.records import Fact, Triple


class MergedFact(NamedTuple):
    best: Fact
    """The one with the highest score."""
    mentions: int


def merge_facts(facts: Iterable[Fact], symmetric: Collection[str]) -> list[MergedFact]:
    """Best first. An entity is known by its id, or else by its words."""
    merged: dict[tuple[str, ...], MergedFact] = {}
    for fact in facts:
        ends = [fact.head_id or fact.head, fact.tail_id or fact.tail]
        key = (fact.relation, *(sorted(ends) if fact.relation in symmetric else ends))
        best, mentions = merged.get(key, (fact, 0))
        merged[key] = MergedFact(fact if fact.score > best.score else best, mentions + 1)
    return sorted(merged.values(), key=lambda each: -each.best.score)


def are_in_graph(
    facts: Iterable[Fact],
    graph: Iterable[Triple],
    symmetric: Collection[str],
    names: Mapping[str, str],
    listed: EntityList | None,
) -> list[bool]:
    """The graph is streamed. `names` are those of the relations that have an id."""

    def by_name(triple: Triple) -> Triple:
        name = names.get(triple.relation) or triple.relation
        return triple._replace(relation=name.casefold().replace("_", " "))

    def readings(fact: Fact) -> set[Triple]:
        heads, tails = (
            {name, *([id] if id else listed.ids_of(name) if listed else [])}
            for name, id in ((fact.head, fact.head_id), (fact.tail, fact.tail_id))
        )
        pairs = {
            *product(heads, tails),
            *(product(tails, heads) if fact.relation in symmetric else ()),
        }
        return {by_name(Triple(head, fact.relation, tail)) for head, tail in pairs}

    wanted = list(map(readings, facts))
    known = set().union(*wanted).intersection(map(by_name, graph))
    return [not known.isdisjoint(triples) for triples in wanted]
