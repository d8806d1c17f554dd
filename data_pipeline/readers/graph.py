"""A knowledge graph, from a Wikidata dump or from tables of triples and of names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Literal, Self

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers import wikidata
from kshot.data_pipeline.readers.headers import TITLE_ROWS
from kshot.data_pipeline.readers.lines import first_text, tab_cells
from kshot.data_pipeline.readers.parts import (
    Part,
    attempt,
    chunks_of,
    line_parts,
    ready_parts,
)
from kshot.data_pipeline.readers.tables import (
    BINARY_TABLES,
    first_separator,
    quoted_rows,
    stream_table,
)
from kshot.data_pipeline.records import Entity, GraphRecord, Row, Triple
from kshot.data_pipeline.storage import Location

Holds = Literal["triples", "entities", "triples of names"]
TYPE_WORDS = ["type", "class", "kind", "category", "tag"]

# Where a header has several of a kind, the earlier here is taken.
_HEAD = ["head", "subject", "subj", "sub", "entity1", "source", "src", "from", "h", "s"]
_RELATION = ["relation", "predicate", "property", "rel", "pred", "label", "type", "r", "p"]
_TAIL = ["tail", "object", "obj", "entity2", "target", "dst", "to", "t", "o"]
_ID = ["id", "qid", "entity", "item", "uri"]
_NAME_LIST = ["names", "labels", "aliases", "synonyms"]
_NAME = ["name", "label", "title", "alias", "synonym", *_NAME_LIST]


def graph_parts(file: Location, holds: Holds, language: str) -> Iterator[Part[GraphRecord]]:
    """`holds` says what a table is. A dump has both triples and names."""
    if file.extension in BINARY_TABLES:
        return _row_parts(file, stream_table(file, lone_headers=()), holds)
    start = first_text(file)
    if start.startswith(("[", "{")) and ('"type"' in start or file.extension == "json"):
        return wikidata.json_parts(file, language)
    if file.extension == "nt" or start.startswith("<http://wikiba.se/"):
        return wikidata.truthy_parts(file, language)
    if (separator := first_separator(start.splitlines())) != "\t":  # quotes may hold line ends
        return _row_parts(file, quoted_rows(file, separator), holds)
    top = list(islice(filter(any, map(tab_cells, start.splitlines())), TITLE_ROWS + 1))
    return line_parts(chunks_of(file), partial(_line, _Layout.of(file, top, holds)))


def _row_parts(file: Location, rows: Iterator[Row], holds: Holds) -> Iterator[Part[GraphRecord]]:
    top = list(islice(rows, TITLE_ROWS + 1))
    layout, name = _Layout.of(file, [row.cells for row in top], holds), str(file)
    return ready_parts(attempt(layout, cells, name, line) for line, cells in chain(top, rows))


@dataclass(frozen=True)
class _Layout:
    holds: Holds
    above: list[list[str]]
    """The header and the titles."""
    places: list[int] | None = None
    """Of head, relation and tail, or of the id and the names. None is all cells, in order."""
    lists: tuple[int, ...] = ()
    """The places that hold several names, between bars."""
    type_place: int | None = None

    @classmethod
    def of(cls, file: Location, top: list[list[str]], holds: Holds) -> Self:
        kinds = (_ID, _NAME) if holds == "entities" else (_HEAD, _RELATION, _TAIL)
        for row, cells in enumerate(top):
            words = [_kind(cell) for cell in cells]
            found = [
                [p for name in kind for p, w in enumerate(words) if w == name] for kind in kinds
            ]
            is_keyed_by_name = holds == "entities" and {*words} & {*TYPE_WORDS, *_NAME_LIST}
            if is_keyed_by_name and not found[0] and row == _titles(top) and any(cells[1:]):
                found[0] = found[1][:1]
            if all(found):
                names = sorted(found[1])
                places = [found[0][0], *names] if holds == "entities" else [f[0] for f in found]
                lists = tuple(place for place in places if words[place] in _NAME_LIST)
                typed = (place for place, word in enumerate(words) if word in TYPE_WORDS)
                return cls(holds, top[: row + 1], places, lists, next(typed, None))
        titles = _titles(top)
        first = [_kind(cell) for cell in top[titles]] if top else []
        misplaced = [
            w for n, kind in enumerate(kinds) for w in kind[:3] if w in first[:n] + first[n + 1 :]
        ]
        if (holds != "entities" and misplaced) or (
            file.extension == "parquet" and len(first) > len(kinds)
        ):
            expected = ", ".join(kind[0] for kind in kinds)
            raise InputError(f"{file}: which column is which? Name them {expected}")
        return cls(holds, top[: titles + (file.extension == "parquet")])

    def __call__(self, cells: list[str]) -> list[GraphRecord]:
        if not any(cells) or cells in self.above:
            return []
        if self.holds == "entities":
            return [self._entity(cells)]
        values = [cells[p] for p in self.places or range(3) if p < len(cells) and cells[p]]
        if len(values) != 3 or any(cells[len(self.above[-1]) if self.places else 3 :]):
            raise ValueError("expected head, relation and tail, separated as in the other lines")
        named = [Entity(name, [name]) for name in values[::2]] if self.holds != "triples" else []
        return [Triple(*values), *named]

    def _entity(self, cells: list[str]) -> Entity:
        places: list[int] | range = range(len(cells))
        if self.places:  # aliases may run on past the header
            places = [*self.places, *range(len(self.above[-1]), len(cells))]
        values = [
            cells[p].split("|") if p in self.lists else [cells[p]] for p in places if p < len(cells)
        ]
        if len(values) < 2 or not values[0][0]:
            raise ValueError("expected an id and its names, separated as in the other lines")
        names = [name.strip() for name in chain(*values[1:]) if name.strip()]
        kind = [] if self.type_place is None else cells[self.type_place :][:1]
        return Entity(values[0][0], names, type="".join(kind))


def _titles(top: list[list[str]]) -> int:
    return next((row for row, cells in enumerate(top) if any(cells[1:])), 0)


def _kind(name: str) -> str:
    """`Head ID`, `itemLabel` and `alias 2` are `head`, `label` and `alias`."""
    extras = r"^(entity|item)[ _]?(?=[a-z])|(?<=\w)[ _](id|name)$|(?<=alias)[ _]?\d+$"
    return re.sub(extras, "", name.casefold())


def _line(layout: _Layout, line: str) -> list[GraphRecord]:
    return layout(tab_cells(line))
