"""WikiExtractor's output, as JSON Lines or between `<doc>` tags, with or without links."""

import html
import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import unquote

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.links import linked_document
from kshot.data_pipeline.readers.parts import Broken, Chunk, Part, attempt, chunks_of
from kshot.data_pipeline.records import Document
from kshot.data_pipeline.storage import Location

_LINK = re.compile(r'<a href="([^"]*)">([^<]*)</a>')
_END = b"</doc>"


def document(text: str) -> Document:
    """Newer versions escape the whole text, links included. Each line is a paragraph."""
    pieces = ["", "", *_LINK.split(html.unescape(text).replace("\n", "\n\n"))]
    triples = zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
    return linked_document(
        piece
        for target, label, after in triples
        for piece in ((label, unquote(target)), (after, None))
    )


def tagged_parts(file: Location) -> Iterator[Part[Document]]:
    for chunk in chunks_of(file, _END):
        if not chunk.content.endswith(_END):
            raise InputError(f"{file}:{chunk.first_line}: cut off before its last </doc>")
        yield partial(_tagged, chunk)


def _tagged(chunk: Chunk) -> Iterator[list[Document] | Broken]:
    line = chunk.first_line
    for tagged in chunk.content.split(_END)[:-1]:
        body = tagged.lstrip().partition(b"\n")[2]
        yield attempt(lambda text: [document(text)], body, chunk.file, line)
        line += tagged.count(b"\n")
