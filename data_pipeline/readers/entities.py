"""A list of entities to look for: a graph's table, or only names, perhaps with their types."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from kshot.data_pipeline.entity_types import is_usual_type
from kshot.data_pipeline.readers.graph import TYPE_WORDS, graph_parts
from kshot.data_pipeline.readers.lines import first_text, read_lines
from kshot.data_pipeline.readers.parts import strictly
from kshot.data_pipeline.readers.tables import BINARY_TABLES, stream_table
from kshot.data_pipeline.records import Entity, Row
from kshot.data_pipeline.storage import Location

_HEADERS = ("name", "names", "entity", "entities", "text", "label", "title")
_ROWS_TO_SAMPLE = 200


def read_entities(file: Location, language: str) -> Iterator[Entity]:
    rows = iter(_rows(file))
    top = list(islice(rows, _ROWS_TO_SAMPLE))
    if top and _holds_only_names_and_types([row.cells for row in top]):
        for _, (name, *kind) in chain(top, rows):
            if name and name.casefold() not in _HEADERS:
                yield Entity(name, [name], type="".join(kind[:1]))
    else:
        records = strictly(graph_parts(file, "entities", language))
        yield from (record for record in records if isinstance(record, Entity))


def _rows(file: Location) -> Iterable[Row]:
    if file.extension in ("txt", "") and "\t" not in first_text(file):
        return (Row(number, [line.strip()]) for number, line in read_lines(file))
    is_table = file.extension in ("txt", "csv", "tsv", *BINARY_TABLES)
    return stream_table(file, lone_headers=_HEADERS) if is_table else []


def _holds_only_names_and_types(top: list[list[str]]) -> bool:
    """In a graph's table the second column holds names, which seldom repeat."""
    seconds = [cells[1].casefold() for cells in top if any(cells[1:])]
    if not seconds:
        return True
    if any(any(cells[2:]) for cells in top) or (not any(top[0][1:]) and seconds[0] in TYPE_WORDS):
        return False
    are_usual = all(map(is_usual_type, seconds[1:] or seconds))
    return are_usual or seconds[0] in TYPE_WORDS or 2 * len(set(seconds)) <= len(seconds)
