"""A knowledge graph as two tab-separated files."""

from collections.abc import Iterator

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.lines import read_lines, tab_cells
from kshot.data_pipeline.records import Entity, Triple
from kshot.data_pipeline.storage import Location


def read_entities(file: Location) -> Iterator[Entity]:
    for number, (entity, *names) in _rows(file):
        if not entity or not names:
            raise InputError(f"{file}:{number}: expected an id and its names, separated by tabs")
        yield Entity(entity, [name for name in names if name])


def read_triples(file: Location) -> Iterator[Triple]:
    for number, cells in _rows(file):
        if len(cells) != 3 or not all(cells):
            raise InputError(
                f"{file}:{number}: expected head, relation and tail, separated by tabs"
            )
        yield Triple(*cells)


def _rows(file: Location) -> Iterator[tuple[int, list[str]]]:
    for number, line in read_lines(file):
        yield number, tab_cells(line.rstrip())
