"""One triple for all the facts that say the same, and whether a graph has it already."""

from collections.abc import Collection, Iterable
from itertools import product
from typing import NamedTuple

from kshot.data_pipeline.extraction.entities import EntityList
from kshot.data_pipeline.records import Fact, Triple


class MergedFact(NamedTuple):
    best: Fact
    """The one with the highest score."""
    mentions: int
    in_graph: bool | None
    """None if no graph was given."""


def merge_facts(
    facts: Iterable[Fact],
    symmetric: Collection[str],
    graph: Iterable[Triple] | None,
    listed: EntityList | None,
) -> list[MergedFact]:
    """Best first. An entity is known by its id, or else by its words. The graph is streamed."""
    merged: dict[tuple[str, ...], MergedFact] = {}
    for fact in facts:
        ends = [fact.head_id or fact.head, fact.tail_id or fact.tail]
        key = (fact.relation, *(sorted(ends) if fact.relation in symmetric else ends))
        best, mentions, _ = merged.get(key, (fact, 0, None))
        merged[key] = MergedFact(fact if fact.score > best.score else best, mentions + 1, None)
    ranked = sorted(merged.values(), key=lambda each: -each.best.score)
    if graph is None:
        return ranked

    def readings(fact: Fact) -> set[Triple]:
        heads, tails = (
            {name, *([id] if id else listed.ids_of(name) if listed else [])}
            for name, id in ((fact.head, fact.head_id), (fact.tail, fact.tail_id))
        )
        pairs = {
            *product(heads, tails),
            *(product(tails, heads) if fact.relation in symmetric else ()),
        }
        return {_folded(Triple(head, fact.relation, tail)) for head, tail in pairs}

    wanted = [readings(each.best) for each in ranked]
    known = set().union(*wanted).intersection(map(_folded, graph))
    return [
        each._replace(in_graph=not known.isdisjoint(triples))
        for each, triples in zip(ranked, wanted, strict=True)
    ]


def _folded(triple: Triple) -> Triple:
    return triple._replace(relation=triple.relation.casefold().replace("_", " "))
