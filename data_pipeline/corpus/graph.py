"""A knowledge graph as flat arrays, which a node's workers read from one shared copy."""

import unicodedata
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from kshot.configs.errors import InputError
from kshot.data_pipeline.corpus.arrays import expand, look_up, opens_run, rank_in_run
from kshot.data_pipeline.corpus.names import NameIndex
from kshot.data_pipeline.records import Entity, Triple

MAX_ENTITIES_PER_NAME = 16
SEVERAL, EXCLUDED = -1, -2
"""In place of a relation: the pair has more than one; an excluded one links it, either way."""


@dataclass(frozen=True)
class Graph:
    relations: list[str]
    excluded: list[str]
    names: NameIndex
    name_offsets: np.ndarray
    name_entities: np.ndarray
    """Name i stands for `name_entities[name_offsets[i] : name_offsets[i + 1]]`."""
    pairs: np.ndarray
    """Sorted `pair_key`s."""
    pair_relations: np.ndarray
    counts: dict[str, int]

    @classmethod
    def build(
        cls, entities: Iterable[Entity], triples: Iterable[Triple], excluded: Collection[str]
    ) -> Self:
        numbers: dict[str, int] = {}
        names: list[str] = []
        owners = array("q")
        for entity in entities:
            names += (unicodedata.normalize("NFC", name) for name in entity.names)
            owners.extend([numbers.setdefault(entity.id, len(numbers))] * len(entity.names))

        relations: dict[str, int] = {}
        facts, unnamed = array("q"), 0
        for head, relation, tail in triples:
            if head in numbers and tail in numbers:
                number = relations.setdefault(relation, len(relations))
                facts.extend((numbers[head], number, numbers[tail]))
            else:
                unnamed += 1
        if not facts:
            raise InputError(
                f"none of the {unnamed:,} triples has its head and tail among the "
                f"{len(numbers):,} entities; the columns are head id, relation, tail id"
            )

        heads, labels, tails = np.asarray(facts).reshape(-1, 3).T
        is_excluded = np.array([relation in excluded for relation in relations])[labels]
        index, name_numbers = NameIndex.build(names)
        degrees = np.bincount(np.concatenate([heads, tails]), minlength=len(numbers))
        return cls(
            list(relations),
            sorted(relations.keys() & set(excluded)),
            index,
            *_entities_by_name(name_numbers, np.asarray(owners), degrees),
            *_relation_by_pair(heads, labels, tails, is_excluded),
            counts={"entities": len(numbers), "triples": len(heads), "triples_unnamed": unnamed},
        )

    def candidates(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each entity that a name may stand for: the name's place in `names`, and the entity."""
        starts = self.name_offsets[names]
        places, rows = expand(starts, self.name_offsets[names + 1] - starts)
        return places, self.name_entities[rows]

    def relate(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which pairs the graph relates from head to tail, and by what."""
        found, places = look_up(self.pairs, pairs)
        return found, self.pair_relations[places]


def pair_key(heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    return np.asarray(heads << 32 | tails)


def _entities_by_name(
    names: np.ndarray, entities: np.ndarray, degrees: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of a name's entities, those with the most triples. One with none can never be in a pair."""
    name_count = names.max() + 1
    order = np.lexsort((entities, -degrees[entities], names))
    names, entities = names[order], entities[order]
    useful = opens_run(names, entities) & (degrees[entities] > 0)
    names, entities = names[useful], entities[useful]
    kept = rank_in_run(names) < MAX_ENTITIES_PER_NAME
    return np.searchsorted(names[kept], np.arange(name_count + 1)), entities[kept]


def _relation_by_pair(
    heads: np.ndarray, labels: np.ndarray, tails: np.ndarray, is_excluded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    keys = pair_key(heads, tails)
    # The reverse pair goes too: "has part" would teach the held-out "part of".
    barred = np.concatenate([keys[is_excluded], pair_key(tails, heads)[is_excluded]])
    order = np.argsort(keys)
    keys, labels = keys[order], labels[order]
    firsts = np.flatnonzero(opens_run(keys))
    lowest, highest = np.minimum.reduceat(labels, firsts), np.maximum.reduceat(labels, firsts)
    relations = np.where(lowest == highest, lowest, SEVERAL).astype(np.int32)
    relations[look_up(keys[firsts], barred)[1]] = EXCLUDED
    return keys[firsts], relations
