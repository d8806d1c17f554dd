"""A document's own id and mentions, as taggers and annotation tools write them."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from kshot.data_pipeline.records import Document, Mention

_MENTIONS = TypeAdapter(list[Mention])
_STARTS = "start", "start_char", "start_offset", "begin"
_ENDS = "end", "end_char", "end_offset"
_TYPES = "type", "label", "entity_group"
_IDS = "entity_id", "kb_id"  # `id` numbers the annotation, and not the entity


def with_annotations(document: Document, fields: Mapping[str, Any]) -> Document:
    """The keys of `fields` are in lower case. One of these names that holds no spans is ignored."""
    written = (fields.get(key) for key in ("mentions", "spans", "entities"))
    spans: Any = next(filter(_holds_spans, written), [] if fields.get("mentions") == [] else None)
    mentions = None if spans is None else _MENTIONS.validate_python(list(map(_plain, spans)))
    for start, end, *_ in mentions or []:
        if not 0 <= start < end <= (size := len(document.text)):
            raise ValueError(f"the mention {start} to {end} lies outside the {size} characters")
    own = fields.get("id")
    return document._replace(
        id=own if isinstance(own, str | int | None) else str(own), mentions=mentions
    )


def _holds_spans(value: Any) -> bool:
    first = _plain(value[0]) if isinstance(value, list | tuple) and value else None
    return isinstance(first, list | tuple) and len(first) > 1 and str(first[0]).isdecimal()


def _plain(span: Any) -> Any:
    if not isinstance(span, dict):
        return span
    fields = {key.casefold(): value for key, value in span.items() if value is not None}
    start, end, kind, entity = (
        next((fields[key] for key in keys if key in fields), "")
        for keys in (_STARTS, _ENDS, _TYPES, _IDS)
    )
    return start, end, str(kind), str(entity)
