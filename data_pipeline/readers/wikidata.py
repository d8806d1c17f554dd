"""Wikidata's JSON and truthy N-Triples dumps, in one language."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic_core import from_json

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.parts import Chunk, Part, chunks_of, line_parts
from kshot.data_pipeline.records import Description, Entity, GraphRecord, Triple
from kshot.data_pipeline.storage import Location

_EVERY_LANGUAGE = "mul"
_ENTITY = r"<http://www\.wikidata\.org/entity/([PQ]\d+)>"
_STATEMENT = re.compile(rf"{_ENTITY} <http://www\.wikidata\.org/prop/direct/(P\d+)> {_ENTITY} \.")
_TERM = re.compile(
    rf'{_ENTITY} <[^>]*(rdf-schema#label|core#altLabel|schema\.org/description)> "(.*)"@([\w-]+) \.'
)


def json_parts(file: Location, language: str) -> Iterator[Part[GraphRecord]]:
    """A dump is one array, with an entity on each line. Filters of it often drop the brackets."""
    return line_parts(_closed(file), partial(_json_line, language))


def truthy_parts(file: Location, language: str) -> Iterator[Part[GraphRecord]]:
    return line_parts(_ended(file), partial(_truthy_line, language))


def _closed(file: Location) -> Iterator[Chunk]:
    is_array, last = None, b""
    for chunk in chunks_of(file):
        is_array = chunk.content.lstrip().startswith(b"[") if is_array is None else is_array
        last = chunk.content.rstrip()[-2:] or last
        yield chunk
    if not last.endswith(b"]" if is_array else (b"}", b"},")):
        raise InputError(f"{file} is cut off: it does not end with {']' if is_array else '}'}")


def _ended(file: Location) -> Iterator[Chunk]:
    for chunk in chunks_of(file):
        if not chunk.content.endswith(b"\n") and not chunk.content.rstrip().endswith(b" ."):
            raise InputError(f"{file}:{chunk.first_line}: cut off in the middle of a triple")
        yield chunk


def _json_line(language: str, line: str) -> list[GraphRecord]:
    if (text := line.strip().removesuffix(",")) in ("[", "]"):
        return []
    try:
        return list(_records(from_json(text), language))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"not a Wikidata entity ({error!r})") from None


def _records(entity: Any, language: str) -> Iterator[GraphRecord]:
    def section(name: str) -> Any:
        return entity.get(name) or {}  # some dumps write an empty one as []

    spoken = language, _EVERY_LANGUAGE
    labels = [section("labels")[code] for code in spoken if code in section("labels")]
    if entity["type"] == "property":
        for text in [*filter(None, [section("descriptions").get(language)]), *labels][:1]:
            yield Description(entity["id"], text["value"])
        return
    terms = labels + [alias for code in spoken for alias in section("aliases").get(code, [])]
    page = section("sitelinks").get(f"{language.replace('-', '_')}wiki", {}).get("title")
    if not terms and not page:
        return  # no text can mention it
    yield Entity(entity["id"], [term["value"] for term in terms], page)
    for relation, statements in section("claims").items():
        for statement in statements:
            value = statement["mainsnak"].get("datavalue", {}).get("value")
            is_item = isinstance(value, dict) and value.get("entity-type") == "item"
            if is_item and statement["rank"] != "deprecated":
                yield Triple(entity["id"], relation, f"Q{value['numeric-id']}")


def _truthy_line(language: str, line: str) -> list[GraphRecord]:
    if not (line := line.strip()).endswith(".") and not line.startswith("#"):
        raise ValueError("not a triple: it does not end with a full stop")
    if statement := _STATEMENT.match(line):
        return [Triple(*statement.groups())]
    if not line.endswith((f"@{language} .", f"@{_EVERY_LANGUAGE} .")) or not (
        term := _TERM.match(line)
    ):
        return []
    subject, kind, escaped, _ = term.groups()
    text = escaped.encode("latin-1", "backslashreplace").decode("unicode_escape")
    text = text.encode("utf-16", "surrogatepass").decode("utf-16")  # an emoji may be in two halves
    if kind.endswith("description"):
        return [Description(subject, text)] if subject.startswith("P") else []
    return [Entity(subject, [text])] if subject.startswith("Q") else []
