"""MediaWiki's XML dumps: articles as prose with links, and redirects as further names."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar
from xml.etree import ElementTree

import mwparserfromhell
from mwparserfromhell import nodes

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.links import linked_document, page_title
from kshot.data_pipeline.readers.parts import Broken, Chunk, Part, attempt, chunks_of
from kshot.data_pipeline.records import Document, Redirect
from kshot.data_pipeline.storage import Location

T = TypeVar("T")

_START, _END = b"<page>", b"</page>"
_INLINE_TAGS = {
    "b",
    "i",
    "u",
    "s",
    "em",
    "strong",
    "span",
    "small",
    "big",
    "sub",
    "sup",
    "abbr",
    "nowiki",
    "blockquote",
}
_BREAK = "\n\n"
# A file, a category, or the article in another language. These show no words in the text.
_INVISIBLE = re.compile(
    r"\s*(?i:file|image|category)\s*:|[a-z-]{2,12}:[^|]*$|.*\.(?i:jpe?g|png|svg|gif)\|"
)
_QUOTE_MARKS = re.compile(r"'{2,}|__[A-Z]+__")


def is_dump(start: str) -> bool:
    return "<mediawiki" in start[:200]


def document_parts(file: Location) -> Iterator[Part[Document]]:
    return _parts(file, _article)


def redirect_parts(file: Location) -> Iterator[Part[Redirect]]:
    return _parts(file, _redirect)


def _parts(file: Location, parse: Callable[[str], list[T]]) -> Iterator[Part[T]]:
    is_closed = False
    for chunk in chunks_of(file, _END):
        is_closed = chunk.content.rstrip().endswith(b"</mediawiki>")
        yield partial(_pages, chunk, parse)
    if not is_closed:
        raise InputError(f"{file} is cut off: it does not end with </mediawiki>")


def _pages(chunk: Chunk, parse: Callable[[str], list[T]]) -> Iterator[list[T] | Broken]:
    line = chunk.first_line
    for piece in chunk.content.split(_END)[:-1]:
        before, start, page = piece.partition(_START)
        yield attempt(parse, start + page + _END, chunk.file, line + before.count(b"\n"))
        line += piece.count(b"\n")


def _element(page: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(page)
    except ElementTree.ParseError as error:
        raise ValueError(f"not valid XML: {error}") from None


def _redirect(page: str) -> list[Redirect]:
    if "<redirect " not in page or (element := _element(page)).findtext("ns") != "0":
        return []
    targets = (redirect.get("title", "") for redirect in element.findall("redirect"))
    return [Redirect(page_title(element.findtext("title", "")), page_title(t)) for t in targets]


def _article(page: str) -> list[Document]:
    element = _element(page)
    if element.findtext("ns") != "0" or element.find("redirect") is not None:
        return []
    source = element.findtext("revision[last()]/text", "")
    try:
        # Unbalanced quote marks would make the parser give up on the markup around them.
        return [linked_document(_prose(mwparserfromhell.parse(source, skip_style_tags=True)))]
    except mwparserfromhell.parser.ParserError as error:
        raise ValueError(str(error)) from None


def _prose(wikicode: Any) -> Iterator[tuple[str, str | None]]:
    """Templates, references, tables, captions and headings are not sentences."""
    for node in wikicode.nodes:
        if isinstance(node, nodes.Text):
            yield _QUOTE_MARKS.sub("", node.value).replace("\n", _BREAK), None
        elif isinstance(node, nodes.HTMLEntity):
            yield node.normalize(), None
        elif isinstance(node, nodes.Wikilink) and not _INVISIBLE.match(str(node)[2:-2]):
            label = "".join(text for text, _ in _prose(node.text or node.title))
            yield label, node.title.strip_code()
        elif isinstance(node, nodes.ExternalLink) and node.title:
            yield from _prose(node.title)
        elif isinstance(node, nodes.Tag) and str(node.tag).lower() in _INLINE_TAGS:
            yield from _prose(node.contents)
        elif isinstance(node, nodes.Tag) and str(node.tag).lower() == "br":
            yield " ", None
