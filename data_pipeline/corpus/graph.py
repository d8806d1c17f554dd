"""A knowledge graph as flat arrays, which a node's workers read from one shared copy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kshot.configs.errors import InputError
from kshot.data_pipeline.corpus.arrays import distinct, expand, look_up, opens_run, rank_in_run
from kshot.data_pipeline.corpus.names import NameIndex
from kshot.data_pipeline.corpus.pieces import Piece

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
    descriptions: dict[str, str]
    counts: dict[str, int]

    @classmethod
    def build(cls, pieces: Sequence[Piece], excluded: Collection[str]) -> Self:
        """Entities and relations are numbered in sorted order, whatever the files' order."""
        names, owners = _with_redirects(_joined(pieces, "names"), _joined(pieces, "redirects"))
        entities = distinct(owners)
        relations = sorted({relation for piece in pieces for relation in piece.relations})
        numbers = {relation: number for number, relation in enumerate(relations)}
        labels = np.concatenate(
            [np.array([numbers[r] for r in p.relations], np.int32)[p.labels] for p in pieces]
        )
        heads, tails = (_numbered(ends, entities) for ends in _joined(pieces, "triples"))
        is_named = (heads >= 0) & (tails >= 0)
        if not is_named.any():
            raise InputError(
                f"none of the {len(labels):,} triples has its head and tail among the "
                f"{len(entities):,} entities with a name. A table's columns are head id, relation "
                "and tail id; a dump's names are those in corpus.language"
            )

        heads, labels, tails = heads[is_named], labels[is_named], tails[is_named]
        is_excluded = np.array([relation in excluded for relation in relations])[labels]
        index, name_numbers = NameIndex.build(names, _joined(pieces, "prefixes"))
        degrees = sum(np.bincount(ends, minlength=len(entities)) for ends in (heads, tails))
        unnamed = len(is_named) - len(heads)
        return cls(
            relations,
            sorted(numbers.keys() & set(excluded)),
            index,
            *_entities_by_name(name_numbers, _numbered(owners, entities), np.asarray(degrees)),
            *_relation_by_pair(heads, labels, tails, is_excluded),
            descriptions={r: text for piece in pieces for r, text in piece.descriptions.items()},
            counts={"entities": len(entities), "triples": len(heads), "triples_unnamed": unnamed},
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


def _joined(pieces: Sequence[Piece], field: str) -> np.ndarray:
    return np.concatenate([getattr(piece, field) for piece in pieces], axis=-1)


def _numbered(hashes: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """-1 for an unknown entity."""
    numbers = np.full(len(hashes), -1)
    found, places = look_up(entities, hashes)
    numbers[found] = places
    return numbers


def _with_redirects(names: np.ndarray, redirects: np.ndarray) -> np.ndarray:
    """A redirect stands for what its target does, as a title or else as a name."""
    if not redirects.size:
        return names
    known, owners = names[:, np.argsort(names[0])]
    titles, aliases, target_titles, target_names = redirects
    targets = np.where(look_up(known, target_titles)[0], target_titles, target_names)
    first, end = (np.searchsorted(known, targets, side) for side in ("left", "right"))
    redirect, row = expand(first, np.minimum(end - first, MAX_ENTITIES_PER_NAME))
    added = ([each[redirect], owners[row]] for each in (titles, aliases))
    return np.concatenate([names, *added], axis=1)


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
