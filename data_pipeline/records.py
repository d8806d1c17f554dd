"""The few record types that every reader gives and every step takes."""

from collections.abc import Sequence
from typing import NamedTuple

Span = tuple[int, int]
"""Start and end, the end exclusive."""


class Link(NamedTuple):
    start: int
    end: int
    page: str


class Mention(NamedTuple):
    start: int
    end: int
    type: str = ""
    id: str = ""
    """Of its entity, if that is known."""


class Document(NamedTuple):
    text: str
    links: Sequence[Link] = ()
    id: str | int | None = None
    mentions: Sequence[Mention] | None = None
    """The user's own. None leaves them to be found."""


class Entity(NamedTuple):
    id: str
    names: list[str]
    page: str | None = None
    """The title of its article, which links name."""
    type: str = ""


class Triple(NamedTuple):
    head: str
    relation: str
    tail: str


class Redirect(NamedTuple):
    page: str
    target: str


class Description(NamedTuple):
    relation: str
    text: str


GraphRecord = Entity | Triple | Redirect | Description


class Example(NamedTuple):
    """A sentence with two mentions, as character spans, and the relation from head to tail."""

    text: str
    head: Span
    tail: Span
    relation: str | None = None

    def reverse(self) -> "Example":
        """With no relation, as it seldom has the same."""
        return Example(self.text, self.tail, self.head)

    def marked(self) -> str:
        """For a person to read: the head in [brackets] and the tail in {braces}."""
        text = self.text
        for place, mark in sorted(zip((*self.head, *self.tail), "[]{}", strict=True), reverse=True):
            text = text[:place] + mark + text[place:]
        return text


class Wording(NamedTuple):
    """How a relation is put in words. Either may be empty."""

    name: str = ""
    description: str = ""


class Relation(NamedTuple):
    """One that a user wants extracted."""

    label: str
    wording: Wording = Wording()
    examples: tuple[Example, ...] = ()
    head_types: tuple[str, ...] = ()
    tail_types: tuple[str, ...] = ()
    symmetric: bool = False


class Fact(NamedTuple):
    """A relation that a document states. Spans count characters of the document."""

    head: str
    relation: str
    tail: str
    score: float
    evidence: str
    document: str | int | None
    head_span: Span
    tail_span: Span
    evidence_span: Span
    head_id: str | None
    tail_id: str | None


class Question(NamedTuple):
    """One episode without its answer: which list of supports does the query belong with?"""

    supports: list[list[Example]]
    query: Example


class Text(NamedTuple):
    """One text or a pair of texts, with its class or its score as written."""

    parts: tuple[str, ...]
    label: str | None = None
    origin: str = ""
    """The file and line, for error messages."""


class Row(NamedTuple):
    line: int
    cells: list[str]
