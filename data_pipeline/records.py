"""The few record types that every reader gives and every step takes."""

from typing import NamedTuple

Span = tuple[int, int]
"""Start and end, the end exclusive."""


class Entity(NamedTuple):
    id: str
    names: list[str]


class Triple(NamedTuple):
    head: str
    relation: str
    tail: str


class Example(NamedTuple):
    """A sentence with two mentions, as character spans, and the relation from head to tail."""

    text: str
    head: Span
    tail: Span
    relation: str | None = None


class Question(NamedTuple):
    """One episode without its answer: which list of supports does the query belong with?"""

    supports: list[list[Example]]
    query: Example
