"""Building a document from text and links, as both of Wikipedia's formats have them."""

import re
import unicodedata
from collections.abc import Iterable

from kshot.data_pipeline.records import Document, Link

_ENDING = re.compile("[a-z]+")


def page_title(target: str) -> str:
    """As MediaWiki resolves it: no section, no underscores, and a capital first."""
    title = " ".join(target.partition("#")[0].replace("_", " ").split())
    return unicodedata.normalize("NFC", title[:1].upper() + title[1:])


def linked_document(pieces: Iterable[tuple[str, str | None]]) -> Document:
    """Each piece is some text, and the page that it links to, if any."""
    texts, links, end = [], [], 0
    for written, target in pieces:
        texts.append(text := unicodedata.normalize("NFC", written))
        end += len(text)
        if target and text.strip():
            start = end - len(text.lstrip())
            links.append(Link(start, start + len(text.strip()), page_title(target)))
    (text := "".join(texts)).encode()  # an entity can spell half a character
    # As in MediaWiki, `[[Muslim]]s` takes in its ending, though never the next link.
    limits = [link.start for link in links[1:]] + [len(text)]
    endings = (
        _ENDING.match(text, link.end, limit) for link, limit in zip(links, limits, strict=False)
    )
    whole = [
        link._replace(end=m.end()) if m else link for link, m in zip(links, endings, strict=True)
    ]
    return Document(text, whole)
