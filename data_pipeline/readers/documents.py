"""Documents, from whichever format a file is in."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers import mediawiki, wikiextractor
from kshot.data_pipeline.readers.annotations import with_annotations
from kshot.data_pipeline.readers.headers import TEXT_NAMES, TITLE_ROWS
from kshot.data_pipeline.readers.lines import MAX_LINE_CHARACTERS, first_text
from kshot.data_pipeline.readers.parts import (
    Broken,
    Chunk,
    Part,
    attempt,
    chunks_of,
    line_parts,
    ready_parts,
)
from kshot.data_pipeline.readers.tables import stream_table
from kshot.data_pipeline.records import Document
from kshot.data_pipeline.storage import Location

_TEXT_NAMES = ["text", "contents", "passage", "abstract"]
_TEXT_NAMES += [names[0] for names in TEXT_NAMES if len(names) == 1]


def document_parts(
    file: Location, column: str | None, annotated: bool = False
) -> Iterator[Part[Document]]:
    """`column` holds the text in a table or an object; by default, one with a usual name does.

    `annotated` also reads each document's own id and mentions, and text with no blank line as a
    document a line.
    """
    names = [column.casefold()] if column else _TEXT_NAMES
    if file.extension in ("csv", "tsv", "parquet", "xlsx"):
        return ready_parts(_table_rows(file, names, annotated))
    start = first_text(file)
    if mediawiki.is_dump(start):
        return mediawiki.document_parts(file)
    if start.startswith("<doc "):
        return wikiextractor.tagged_parts(file)
    if start.startswith("[") and file.extension in ("json", "jsonl"):
        objects = enumerate(file.read_json(), start=1)
        parse, name = partial(from_object, names=names, annotated=annotated), f"{file}, item"
        return ready_parts((attempt(parse, o, name, n) for n, o in objects))
    if start.startswith("{") or file.extension in ("json", "jsonl", "ndjson"):
        return line_parts(chunks_of(file), partial(_from_json, names, annotated))
    if "\0" in start:
        raise InputError(f"{file} is not UTF-8 text, or any format that kshot reads")
    if annotated and not re.search(r"\n\s*\n", start.rstrip()):
        return line_parts(chunks_of(file), lambda line: [Document(line)])
    return (partial(_paragraphs, chunk) for chunk in chunks_of(file))


def _from_json(names: list[str], annotated: bool, line: str) -> list[Document]:
    try:
        return from_object(json.loads(line), names, annotated)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg}") from None


def from_object(
    record: Any, names: list[str] = _TEXT_NAMES, annotated: bool = True
) -> list[Document]:
    fields = (
        {key.strip().casefold(): v for key, v in record.items()} if isinstance(record, dict) else {}
    )
    text = next((fields[name] for name in names if name in fields), None)
    if not isinstance(text, str):
        key = _text_key(annotated)
        raise ValueError(f'expected {{"{names[0]}": "..."}}; {key} names another field')
    text.encode()  # JSON can spell half a character
    is_extracted = "?curid=" in str(fields.get("url"))
    document = wikiextractor.document(text) if is_extracted else Document(text)
    return [with_annotations(document, fields) if annotated else document]


def _table_rows(
    file: Location, names: list[str], annotated: bool
) -> Iterable[list[Document] | Broken]:
    rows = stream_table(file, lone_headers=names)
    top = list(islice(rows, TITLE_ROWS + 1))
    folded = [[cell.casefold() for cell in row.cells] for row in top]
    found = [
        (r, cells.index(name)) for r, cells in enumerate(folded) for name in names if name in cells
    ]
    if not found:
        raise InputError(
            f"{file}: which column holds the text? "
            f"Name it in a header, and in {_text_key(annotated)}"
        )
    # A lone word above a wider header is a title.
    header, place = min(found, key=lambda each: sum(map(bool, folded[each[0]])) == 1)
    width = len(top[header].cells)
    id_place = folded[header].index("id") if annotated and "id" in folded[header] else sys.maxsize

    def parse(cells: list[str]) -> list[Document]:
        if len(cells) <= place or any(cells[width:]):
            raise ValueError(f"{len(cells)} cells, where the header has {width}")
        if len(cells[place]) > MAX_LINE_CHARACTERS:
            raise ValueError(f"over {MAX_LINE_CHARACTERS:,} characters")
        return [Document(cells[place], id=cells[id_place] if id_place < len(cells) else None)]

    return (attempt(parse, cells, str(file), n) for n, cells in chain(top[header + 1 :], rows))


def _text_key(annotated: bool) -> str:
    return "columns.text" if annotated else "corpus.text"


def _paragraphs(chunk: Chunk) -> Iterator[list[Document] | Broken]:
    line = chunk.first_line
    for paragraph in re.split(rb"(?<=\n)(?=[ \t]*\r?\n)", chunk.content):
        if paragraph.strip():
            yield attempt(_paragraph, paragraph, chunk.file, line)
        line += paragraph.count(b"\n")


def _paragraph(text: str) -> list[Document]:
    """A line end becomes one space, so that offsets are those of the paragraph as it is shown."""
    return [Document(" ".join(text.strip().splitlines()))]
